"""Keeps a model right while one class's labels come sooner than another's.

A sample of rows shows how long labels take (`sample`), whether that depends on the label given the
features (`evidence`, `strata`), and so what the rows that still wait will turn out to be
(`survival`, `forecast`). Some of those are trained with an imputed label until the real one comes
(`imputation`). `correction` runs it all. docs/labels.md has the method in words.
"""
