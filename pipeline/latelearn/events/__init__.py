"""The records on the wire: rows and labels in, predictions out."""
