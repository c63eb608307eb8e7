"""Private: `latelearn serve`, which answers over HTTP with the workers' latest models."""
