"""Signs of trouble that do not wait for labels."""
