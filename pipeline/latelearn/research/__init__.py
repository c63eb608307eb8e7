"""The experiments of both papers, as `latelearn reproduce` runs them."""
