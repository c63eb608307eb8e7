"""Scores and drift signals, and their export to Prometheus and the terminal."""
