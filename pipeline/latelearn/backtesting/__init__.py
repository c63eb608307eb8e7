"""`evaluate`: the worker's learning on recorded data."""
