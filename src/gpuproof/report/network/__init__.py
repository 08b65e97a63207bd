"""What the reports say of the network between nodes."""
