"""Reading and writing the checkpoints topic, which also holds versions and requests."""
