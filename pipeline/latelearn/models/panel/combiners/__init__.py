"""The two ways in which the panel makes one answer of its members' votes."""
