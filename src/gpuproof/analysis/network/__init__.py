"""The network between nodes: what its flows show, and which to run next."""
