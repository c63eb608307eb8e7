"""The flags for how rows wait for their labels."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class WaitingFlags:
    max_age: str | None = None
    """How long a row waits for its label, in the records' time (90s, 2h, 7d). By default 30d."""
    max_waiting: int | None = None
    """The most rows that wait in a partition. By default 2,000,000."""
    max_classes: int | None = None
    """Labels of further classes are refused. By default 1,000."""
    label_on_expiry: str | None = None
    """The label of a row whose own did not come in time, for streams that label only positives."""
