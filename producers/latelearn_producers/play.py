"""Plays a data set as a stream in which labels are late and features come and go."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, pairwise

import numpy as np

from latelearn.errors import SettingsError
from latelearn.formats.batches import Rows, Scene
from latelearn.formats.features import Features
from latelearn.formats.limits import MAX_ID_LENGTH
from latelearn_producers.chance import Purpose, generator
from latelearn_producers.class_order import warn_if_sorted
from latelearn_producers.schedule import Schedule
from latelearn_producers.settings import Scenario, parse_delay
from latelearn_producers.source import Block, Source


class DatedScene(Scene):
    """A scene whose times are the data's own, and not made up."""


def play(
    source: Source,
    scenario: Scenario,
    *,
    seed: int = 0,
    base_features: Sequence[str] = (),
    loop: bool = False,
    positives_only: bool = False,
) -> Iterator[Scene]:
    """The stream that `scenario` describes, however the source cuts its blocks.

    Its rows must be in order, as `sorting.in_order` gives them.
    With `loop` the data starts again whenever it ends, until the scenario's limit if it has one.
    `positives_only` says that rows with no label are known to be negatives.
    """
    _check(source, scenario, base_features)
    if source.resized and scenario.limit and scenario.limit > (source.size or 0):
        source = source.resized(scenario.limit)
    blocks = _passes(source, scenario.shuffle, seed, loop)
    if scenario.limit:
        blocks = _limited(blocks, scenario.limit)
    if not scenario.shuffle:
        blocks = warn_if_sorted(blocks, positives_only=positives_only)
    return _scenes(blocks, source, scenario, _Mask(scenario, base_features, seed))


def expected_rows(source: Source, scenario: Scenario, *, loop: bool = False) -> int | None:
    """How many rows `play` gives at most, if that is known without reading them."""
    if loop or source.size is None:
        return scenario.limit
    if source.resized:
        return scenario.limit or source.size
    return min(source.size, scenario.limit or source.size)


def _check(source: Source, scenario: Scenario, base_features: Sequence[str]) -> None:
    delay = parse_delay(scenario.delay)
    if source.has_waits and delay.amount and delay.unit != "never":
        raise SettingsError("--label-time gives each row its own delay: leave out --delay")
    if delay.unit == "seconds" and not (source.has_times or scenario.rate):
        raise SettingsError("a delay in time needs the rows' times: give --rate or --time")
    if not base_features and (scenario.obsolete_after is not None or scenario.sudden_at):
        raise SettingsError(
            "--obsolete-after and --sudden-at need --base-features, the features that stay"
        )


def _passes(source: Source, shuffle: bool, seed: int, loop: bool) -> Iterator[Block]:
    whole = source.whole() if shuffle else None
    random = generator(seed, Purpose.SHUFFLE)
    rows, began, ended, period = 0, 0.0, 0.0, 0.0
    for number in count() if loop else [0]:
        blocks = source.blocks() if whole is None else whole.pieces(random.permutation(len(whole)))
        for block in blocks:
            if number == 0 and block.times is not None:
                began, ended = began if rows else block.times[0], block.times[-1]
            rows += len(block)
            yield _repeated(block, number, period) if number else block
        if number == 0:  # the next pass begins one mean gap later
            period = (ended - began) * rows / max(1, rows - 1) or 1.0
        if not rows:
            return


def _repeated(block: Block, number: int, period: float) -> Block:
    suffix = f"#{number + 1}"
    return replace(
        block,
        ids=block.ids and [(id_ + suffix)[-MAX_ID_LENGTH:] for id_ in block.ids],
        times=None if block.times is None else block.times + number * period,
    )


def _limited(blocks: Iterable[Block], room: int) -> Iterator[Block]:
    for block in blocks:
        yield block if len(block) <= room else block.take(np.arange(room))
        room -= len(block)
        if room <= 0:
            return


class _Mask:
    """Hides features that are not base."""

    def __init__(self, scenario: Scenario, base_features: Sequence[str], seed: int) -> None:
        self._availability = scenario.availability
        self._first = (scenario.sudden_at or 1) - 1
        self._stop = np.inf if scenario.obsolete_after is None else scenario.obsolete_after
        self._base = frozenset(base_features)
        self._random = generator(seed, Purpose.AVAILABILITY)

    def apply(self, features: Features, position: int) -> Features:
        positions = position + np.arange(len(features))
        in_season = (self._first <= positions) & (positions < self._stop)
        if self._availability == 1 and in_season.all():
            return features
        shown = np.repeat(in_season, np.diff(features.start))
        if self._availability < 1:  # one draw for each value, so block sizes cannot matter
            shown &= self._random.random(len(shown)) < self._availability
        is_base = np.array([column.name in self._base for column in features.columns], np.bool_)
        return features.keep(shown | is_base[features.column])


def _scenes(
    blocks: Iterable[Block], source: Source, scenario: Scenario, mask: _Mask
) -> Iterator[Scene]:
    schedule = Schedule(scenario, own_delays=source.has_waits)
    kind = DatedScene if source.has_times else Scene
    withholds = parse_delay(scenario.delay).unit == "never"
    position = 0
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        ids = block.ids or list(map(str, range(position, position + len(block))))
        times, dates, labels = schedule.advance(block, ids, following)
        is_scored = np.arange(position, position + len(block)) >= scenario.initial_labels
        is_scored &= ~block.unknown
        features = mask.apply(block.features, position)
        rows = Rows(ids, times, features, block.due, block.baseline, block.weights)
        yield kind(rows, labels, block.labels, is_scored, dates, is_withheld=withholds)
        position += len(block)
