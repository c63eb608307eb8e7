"""Scores of the answers that rows got, each against its final label."""
