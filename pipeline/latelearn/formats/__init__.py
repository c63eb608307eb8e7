"""Private: the value rules, and the records on the wire."""
