"""Private: the stored form of models and checkpoints."""
