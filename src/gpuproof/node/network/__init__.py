"""Traffic between nodes."""
