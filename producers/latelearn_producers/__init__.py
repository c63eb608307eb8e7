"""Private: data sets, file readers, scenarios and replay."""
