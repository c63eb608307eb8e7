"""Private: a model inside the caller's own process, behind `latelearn.classifiers`."""
