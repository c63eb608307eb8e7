"""The panel: several cheap learners, weighed by how well they have lately predicted."""
