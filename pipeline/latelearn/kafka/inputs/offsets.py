"""Where reading begins, and whether it can go on from a stored offset."""

import logging
import math
from collections.abc import Collection
from typing import NamedTuple, Protocol

from latelearn.errors import StateError
from latelearn.kafka.transport import Partition, UnavailableError

_log = logging.getLogger(__name__)
# Attempts that must agree. They last longer than a former leader takes to learn of its successor.
STALE_RETRIES = 9


class StaleLeaderError(UnavailableError):
    """Something seems to be lost, but the broker that says so may be out of date."""


class OffsetRange(NamedTuple):
    """Of one partition of an input."""

    first: int
    end: int
    topic_id: str = ""


class _Timed(Protocol):
    def offsets_at(
        self, partitions: Collection[Partition], time: float
    ) -> dict[Partition, int]: ...


def start_offsets(
    cluster: _Timed, ranges: dict[Partition, tuple[int, int]], time: float
) -> dict[Partition, int]:
    """Where `--start-from` is in each of these."""
    found = cluster.offsets_at(ranges, time) if math.isfinite(time) else {}
    return {
        where: first if time == -math.inf else found.get(where, end)
        for where, (first, end) in ranges.items()
    }


def checked_offset(
    reader: str,
    partition: Partition,
    offset: int,
    topic_id: str,
    found: OffsetRange,
    *,
    may_be_stale: bool,
    may_skip: bool,
) -> int:
    """The offset from which to go on, if the input is still the one that was being read."""
    first, end, current_id = found
    where = f"{reader} is at offset {offset} in partition {partition[1]} of {partition[0]}"
    if topic_id and current_id and topic_id != current_id:
        problem = f"{where}, but that topic has been deleted and created again"
    elif first <= offset <= end:
        return offset
    else:
        problem = f"{where}, but records were deleted and it now runs from {first} to {end}"
        if offset > end and may_be_stale:  # a former leader's end is too low; its first never high
            raise StaleLeaderError(f"{where}, but a broker says that it ends at {end}")
    if not may_skip:
        raise StateError(f"{problem}: add --skip-lost-input to go on from what is left")
    _log.warning("%s: going on from %d", problem, first)
    return first
