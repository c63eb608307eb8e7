"""The join's data structure: queues that are searched by id and by time, and saved by changes."""
