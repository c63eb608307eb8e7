"""The largest addition: following the classes while no labels come."""
