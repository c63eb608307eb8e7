"""latelearn beside its peers, in one run on one machine. See docs/results/."""
