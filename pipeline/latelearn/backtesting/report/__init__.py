"""The report, one HTML page that needs no network and runs no script; and the plot."""
