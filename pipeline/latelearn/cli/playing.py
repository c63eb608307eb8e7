"""DATA and a scenario, as `demo`, `evaluate` and `replay` all take them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from latelearn.cli.flags import Seeding, split
from latelearn.core.batches import Scene
from latelearn.core.errors import DataError
from latelearn_producers.data import open_data, resolve_base_features
from latelearn_producers.play import expected_rows, play
from latelearn_producers.settings import Reading, Scenario


class Playing:
    def __init__(self, data: str, reading: Reading, scenario: Scenario, seeding: Seeding) -> None:
        self._data, self._scenario, self._seed = data, scenario, seeding.seed or 0
        self._source = open_data(data, replace(reading, ignore=split(reading.ignore)), self._seed)
        self.base_features = resolve_base_features(self._source, split(seeding.base_features))
        self.total = expected_rows(self._source, scenario)

    def scenes(self, base_features: tuple[str, ...] = (), *, loop: bool = False) -> Iterator[Scene]:
        """Reads the first scene at once, so that a bad file fails before anything is started."""
        base = base_features or self.base_features
        scenes = play(self._source, self._scenario, seed=self._seed, base_features=base, loop=loop)
        if not (first := list(islice(scenes, 1))):
            raise DataError(f"{self._data} has no rows")
        return chain(first, scenes)
