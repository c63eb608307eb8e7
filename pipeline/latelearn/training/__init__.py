"""Test-then-train: join, predictor and scores together, with no I/O."""
