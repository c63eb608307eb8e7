"""Private: merge, join, test-then-train and scores. Batches in, batches out, no I/O."""
