"""What this project feeds the network in place of raw rows: scaled values, flags and trends."""
