"""Puts rows in time order and finds each one's labels, however large the files are."""
