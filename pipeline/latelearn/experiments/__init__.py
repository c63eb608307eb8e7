"""Private: offline evaluation, the papers' experiments, and plots."""
