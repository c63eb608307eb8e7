"""What this project adds to the published algorithm, one addition to a module."""
