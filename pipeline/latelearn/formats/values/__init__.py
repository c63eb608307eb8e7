"""The value rules, for one value, one row or a column."""
