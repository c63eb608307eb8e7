"""DATA and a scenario, as `demo`, `evaluate` and `replay` all take them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice

from latelearn.errors import DataError
from latelearn.flags import Seeding, split
from latelearn.formats.batches import Scene
from latelearn_producers.data import open_data, resolve_base_features
from latelearn_producers.play import expected_rows, play
from latelearn_producers.settings import Reading, Scenario, parse_delay

_log = logging.getLogger(__name__)


class Playing:
    """`regression` and `positives_only` may also be set later, when a stored model tells them."""

    def __init__(
        self,
        data: str,
        reading: Reading,
        scenario: Scenario,
        seeding: Seeding,
        *,
        regression: bool = False,
        positives_only: bool = False,
    ) -> None:
        self.regression, self.positives_only = regression, positives_only
        self._data, self._scenario, self._seed = data, scenario, seeding.seed or 0
        reading = replace(reading, ignore=split(reading.ignore))
        self._open = cache(partial(open_data, data, reading, self._seed))
        source = self._open(regression=regression)
        self.base_features = resolve_base_features(source, split(seeding.base_features))
        self.has_times = source.has_times
        self.is_generated = source.resized is not None
        self.total = expected_rows(source, scenario)

    @property
    def has_ids(self) -> bool:
        """Whether the rows' ids are the data's own, and not their positions."""
        return next(self._open(regression=self.regression).blocks()).ids is not None

    def scenes(self, base_features: tuple[str, ...] = (), *, loop: bool = False) -> Iterator[Scene]:
        """Reads the first scene at once, so that a bad file fails before anything is started."""
        source, delay = self._open(regression=self.regression), parse_delay(self._scenario.delay)
        if "label_time" in source.guessed and delay.amount and delay.unit != "never":
            _log.warning("--delay is used in place of the column %r", source.guessed["label_time"])
            source = source.without_waits()
        scenes = play(
            source,
            self._scenario,
            seed=self._seed,
            base_features=base_features or self.base_features,
            loop=loop,
            positives_only=self.positives_only,
        )
        if not (first := list(islice(scenes, 1))):
            raise DataError(f"{self._data} has no rows")
        return chain(first, scenes)
