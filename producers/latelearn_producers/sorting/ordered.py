"""A source whose rows are in time order, each with its final label."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from latelearn.errors import SettingsError
from latelearn.join.limits import FIRST_WAIT
from latelearn_producers.sorting.scan import Scan, scan
from latelearn_producers.sorting.spans import Span
from latelearn_producers.source import Source

_log = logging.getLogger(__name__)


class Ordered(NamedTuple):
    source: Source
    labels_without_row: int = 0
    labels_skipped: int = 0


def in_order(
    rows: Source,
    labels: Source | None = None,
    *,
    regression: bool = False,
    wait: float = FIRST_WAIT,
    skipped: Sequence[Span] = (),
    limit: int | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Ordered:
    """`labels` are as `open_tables` gives them. `wait` tells a repeated id from a reused one.

    `on_progress` is told how many rows have been read.
    """
    has_waits = labels.has_waits and rows.has_times if labels else rows.has_waits
    if skipped and not has_waits:
        raise SettingsError("--skip-labels needs the labels' times: give --label-time")
    found = Scan(is_sorted=True, rows=rows.size)
    if rows.keys and not labels:
        found = scan(rows.keys(), limit, on_progress)
    if found.is_sorted and not (found.may_repeat or labels or skipped):
        return Ordered(replace(rows, size=found.rows or rows.size))

    from latelearn_producers.sorting.sorter import Sorter  # DuckDB takes a while to import

    sorter = Sorter(
        rows,
        has_classes=not regression,
        has_waits=has_waits,
        is_sorted=found.is_sorted,
        skipped=skipped,
    )
    for block in labels.blocks() if labels else ():
        sorter.add_labels(block)
        on_progress(0)
    for block in rows.blocks():
        sorter.add_rows(block)
        on_progress(sorter.tables.rows)
    without_row = sorter.tables.resolve(wait)
    if 2 * without_row > sorter.labels:
        _log.warning("most labels have no row: are the ids written alike in both?")
    source = replace(rows, blocks=sorter.blocks, size=sorter.tables.rows, has_waits=has_waits)
    return Ordered(source, without_row, sorter.labels_skipped)
