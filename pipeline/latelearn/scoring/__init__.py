"""Private: what a label means, the scores of predictions, and signs of drift."""
