"""Notices data that is sorted by class, on which "same as the last label" is nearly perfect."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import ne

from latelearn.formats.labels import Label
from latelearn_producers.source import Block

_log = logging.getLogger(__name__)

_MOST_RUNS = 1000  # past this many changes of class, stop looking
_RUNS_PER_CLASS = 3  # sorted training and test parts are often joined
_FEWER_THAN_CHANCE = 5  # times; a rare class makes long runs too
_TELLING_RUN = 100  # labels


def warn_if_sorted(blocks: Iterable[Block], *, positives_only: bool = False) -> Iterator[Block]:
    """The same blocks, and perhaps a warning after the last."""
    counts: Counter[Label] = Counter()
    last: list[Label | None] = [None]
    runs = rows = 0
    for block in blocks:
        rows += len(block)
        if runs <= _MOST_RUNS and (labels := [one for one in block.labels if one is not None]):
            runs += sum(map(ne, labels, last + labels))
            counts.update(labels)
            last = [labels[-1]]
        yield block
    total = counts.total()
    by_chance = sum(count * (1 - count / total) for count in counts.values())
    if runs == 1 and _TELLING_RUN <= total < rows:
        message = "only %r is ever a label: if the other rows are negatives, see --label-on-expiry"
        if not positives_only:
            _log.warning(message, last[0])
    elif runs == 1 and total >= _TELLING_RUN:
        _log.warning("every label is %r: if the data is sorted by class, add --shuffle", last[0])
    elif 1 < runs <= min(_RUNS_PER_CLASS * len(counts), by_chance / _FEWER_THAN_CHANCE, _MOST_RUNS):
        _log.warning("the data is sorted by class, which makes its scores mislead: add --shuffle")
