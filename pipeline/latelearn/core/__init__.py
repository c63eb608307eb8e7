"""Private: what every layer shares: arrays, compiling, batches and errors."""
