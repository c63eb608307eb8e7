"""Growing, fitting and searching decision trees."""
