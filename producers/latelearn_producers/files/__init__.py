"""Readers for the formats that users have their data in."""
