"""Private: the Faust worker and its checkpoints."""
