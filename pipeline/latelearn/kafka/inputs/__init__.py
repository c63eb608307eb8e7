"""Reads every partition of a topic of rows and a topic of labels, merged by time.

It needs no worker. `route` shows the loop: poll for `Inbox.request`, `add` the answer, and `take`.
"""
