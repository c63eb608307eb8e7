"""The metrics that a process exports, and their HTTP server."""
