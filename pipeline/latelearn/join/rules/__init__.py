"""The join's rules, compiled: merged rows and labels in, a plan of steps out.

A row waits until its label settles or it expires, and is then finished. Finished rows are kept for
a while, so that a correction or a late label can still reach them, and after that their ids alone.
docs/labels.md has the rules in words.
"""
