"""Brings what an earlier release stored up to the present format, one version at a time.

A step works on plain JSON and arrays, and must never change once its target has been released.
"""

from latelearn.storage.migrations import from_1, from_2

# By the version that each begins from. Each has a function for each kind of container.
STEPS = {1: from_1, 2: from_2}
