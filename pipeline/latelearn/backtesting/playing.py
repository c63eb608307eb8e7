"""DATA and a scenario, as `demo`, `evaluate` and `replay` all take them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from latelearn.errors import DataError, SettingsError
from latelearn.flags import Seeding, split
from latelearn.formats.batches import Scene
from latelearn.join.limits import FIRST_WAIT
from latelearn_producers.data import open_data, open_tables, resolve_base_features
from latelearn_producers.files.file import Frame
from latelearn_producers.play import expected_rows, play
from latelearn_producers.settings import Reading, Scenario, parse_delay
from latelearn_producers.sorting.ordered import in_order
from latelearn_producers.sorting.spans import Span
from latelearn_producers.source import Source

_log = logging.getLogger(__name__)
Data = str | Path | Frame


class Playing:
    """`labels` stands in for the file that `reading` would name."""

    def __init__(
        self,
        data: Data,
        reading: Reading,
        scenario: Scenario,
        seeding: Seeding,
        *,
        labels: Frame | None = None,
        regression: bool = False,
    ) -> None:
        self.name = "a data frame" if isinstance(data, Frame) else Path(data).name
        self._reading = reading = replace(reading, ignore=split(reading.ignore))
        self._scenario, self._seed = scenario, seeding.seed or 0
        self._open = cache(partial(_open, data, labels or reading.labels, reading, self._seed))
        source, _ = self._open(regression)
        self.base_features = resolve_base_features(source, split(seeding.base_features))
        self.has_ids, self.has_times = source.has_ids, source.has_times  # its own, not made up
        self.is_generated, self.roles = source.resized is not None, source.roles
        # These two are known once `scenes` has been called.
        self.total: int | None = None
        self.counts: dict[str, int] = {}

    def scenes(
        self,
        base_features: tuple[str, ...] = (),
        *,
        regression: bool = False,
        positives_only: bool = False,
        wait: float = FIRST_WAIT,
        skipped: Sequence[Span] = (),
        loop: bool = False,
        on_progress: Callable[[int], None] = lambda _: None,
    ) -> Iterator[Scene]:
        """Sorts the rows and reads the first scene, so that a bad file fails before all else."""
        (rows, labels), scenario = self._open(regression), self._scenario
        delay = parse_delay(scenario.delay)
        if labels and labels.has_waits and not rows.has_times and self._reading.label_time:
            raise SettingsError("--label-time needs --time, the column of the rows' own times")
        source, without_row, labels_skipped = in_order(
            rows,
            labels,
            regression=regression,
            wait=wait,
            skipped=skipped,
            limit=None if scenario.shuffle else scenario.limit,
            on_progress=on_progress,
        )
        if labels and not (source.has_waits or delay.amount):
            _log.warning(
                "the labels have no times to go by, so each is learnt right after its row: "
                "give --time and --label-time, or --delay"
            )
        is_delayed = delay.amount and delay.unit != "never"
        column = (labels or rows).roles.get("label_time")
        if is_delayed and column and source.has_waits and not self._reading.label_time:
            _log.warning("--delay is used in place of the column %r", column)
            source = source.without_waits()
        self.total = expected_rows(source, scenario)
        self.counts = {"labels_without_row": without_row, "labels_skipped": labels_skipped}
        scenes = play(
            source,
            scenario,
            seed=self._seed,
            base_features=base_features or self.base_features,
            loop=loop,
            positives_only=positives_only,
        )
        if not (first := list(islice(scenes, 1))):
            raise DataError(f"{self.name} has no rows")
        return chain(first, scenes)


def _open(
    data: Data, labels: Path | Frame | None, reading: Reading, seed: int, regression: bool
) -> tuple[Source, Source | None]:
    if labels:
        return open_tables(data, labels, reading, regression=regression)
    if reading.label_value is not None:
        _log.warning("--label-value is not used, since there is no file of --labels")
    return open_data(data, reading, seed, regression=regression), None
