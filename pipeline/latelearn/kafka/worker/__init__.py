"""The worker: it answers rows, learns from labels and writes checkpoints."""
