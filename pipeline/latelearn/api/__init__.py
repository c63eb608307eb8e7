"""Private: the engine behind the Python classes that `latelearn` exports."""
