"""A live view of a stream in the terminal."""
