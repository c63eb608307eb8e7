"""What the members have in common: views of the row in hand, and stores of labelled rows."""
