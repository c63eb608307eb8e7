"""Private: matches rows to their labels, and says when each is taught. It knows no model."""
