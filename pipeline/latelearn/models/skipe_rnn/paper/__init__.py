"""The published algorithm. A line that departs from the paper says so."""
