"""A data set, as blocks of rows that can be read any number of times."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from latelearn.errors import DataError
from latelearn.formats.batches import Baseline
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64, U64, Array, Bools
from latelearn.join.queues.queue import keys_of

_BLOCK_ROWS = 8192
_BLOCK_VALUES = 500_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, slots=True)
class Matrix:
    """Numbers by [row, name], where NaN is absent. For images, a twelfth the size of `Features`."""

    names: Sequence[str]
    values: Array

    def take(self, rows: I64) -> Self:
        return type(self)(self.names, self.values[rows])


class Arrival(NamedTuple):
    """One of a row's labels. None withdraws the one before it."""

    wait: float
    label: Label | None
    is_unknown: bool = False  # it says that the row will never have one


@dataclass(frozen=True, slots=True)
class Block:
    """Every field after the table has an entry for each row."""

    table: Matrix | Features
    labels: list[Label | None]  # the final ones
    ids: list[str] | None = None
    times: F64 | None = None  # seconds
    waits: F64 | None = None  # seconds from each row to its label; NaN if that never came
    holds: F64 | None = None  # seconds from each row to its due time; NaN if it has none
    baseline: list[Baseline] | None = None
    arrivals: list[list[Arrival] | None] | None = None  # None where just the final label comes
    weights: F64 | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def features(self) -> Features:
        if isinstance(self.table, Matrix):
            return Features.from_matrix(self.table.names, self.table.values)
        return self.table

    @property
    def due(self) -> F64 | None:
        if self.times is None or self.holds is None or np.isnan(self.holds).all():
            return None
        return self.times + self.holds

    @property
    def unknown(self) -> Bools:
        """The rows that are said never to get a label, and that have none."""
        marks = np.zeros(len(self), np.bool_)
        for row, own in enumerate(self.arrivals or ()):
            if own and self.labels[row] is None:
                marks[row] = any(arrival.is_unknown for arrival in own)
        return marks

    def take(self, rows: I64) -> Self:
        columns = (_picked(getattr(self, name), rows) for name in _BY_ROW)
        return type(self)(self.table.take(rows), *columns)

    def pieces(self, order: I64 | None = None) -> Iterator[Self]:
        """Blocks of a handy size. Rows that move take the time of the place that they move to."""
        values = self.table.values if isinstance(self.table, Matrix) else self.table.value
        step = rows_per_block(values.size // max(1, len(self)))
        for first in range(0, len(self), step):
            places = np.arange(first, min(first + step, len(self)))
            piece = self.take(places if order is None else order[places])
            yield piece if self.times is None else replace(piece, times=self.times[places])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        matrices = [part.table for part in parts if isinstance(part.table, Matrix)]
        return cls(
            Matrix(matrices[0].names, np.concatenate([matrix.values for matrix in matrices]))
            if len(matrices) == len(parts)
            else Features.concat([part.features for part in parts]),
            *(_joined([getattr(part, name) for part in parts]) for name in _BY_ROW),
        )


_BY_ROW = [each.name for each in fields(Block)[1:]]


@dataclass(frozen=True)
class Source:
    names: tuple[str, ...]  # of the features, in the data's order
    blocks: Callable[[], Iterator[Block]]  # each call starts again; no block is empty
    size: int | None = None  # rows, if known without reading them
    more_names: bool = False  # whether rows may bring features that `names` lacks
    has_ids: bool = False
    has_times: bool = False
    has_waits: bool = False
    roles: Mapping[str, str] = field(default_factory=dict)  # the columns that are no features
    guessed: Mapping[str, str] = field(default_factory=dict)  # those that no flag named
    # For a file, whose rows may be in any order: a quicker pass that reads only ids and times.
    keys: Callable[[], Iterator[Block]] | None = None
    resized: Callable[[int], "Source"] | None = None  # a generator, at another length

    @classmethod
    def from_matrix(
        cls, names: Sequence[str], matrix: Array, labels: Sequence[Label | None] | Array
    ) -> Self:
        """From numbers by [row, name], where NaN is absent."""
        if matrix.shape != (len(labels), len(names)):
            raise DataError(
                f"{len(labels)} labels and {len(names)} names do not fit the shape {matrix.shape}"
            )
        listed = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
        return cls(tuple(names), Block(Matrix(tuple(names), matrix), listed).pieces, len(listed))

    def whole(self) -> Block:
        return Block.concat([_compact(block) for block in self.blocks()])

    def without_waits(self) -> Self:
        def blocks() -> Iterator[Block]:
            return (replace(block, waits=None) for block in self.blocks())

        return replace(self, blocks=blocks, has_waits=False)

    def in_memory(self) -> Self:
        """The same rows, read once."""
        whole = self.whole()
        return replace(self, blocks=partial(Block.pieces, whole), size=len(whole))

    def to_matrix(self) -> tuple[F64, list[Label | None]]:
        """Numbers by [row, name], where NaN is absent, and the labels."""
        whole = self.whole()
        if isinstance(whole.table, Matrix):
            return whole.table.values.astype(np.float64, copy=False), whole.labels
        features, place = whole.table, {name: i for i, name in enumerate(self.names)}
        for name, category, is_date in features.columns:
            if category is not None or is_date or name not in place:
                raise DataError(f"the feature {name!r} is not a column of numbers")
        matrix = np.full((len(whole), len(place)), np.nan)
        places = np.array([place[column.name] for column in features.columns], np.int64)
        rows = np.repeat(np.arange(len(whole)), np.diff(features.start))
        matrix[rows, places[features.column]] = features.value
        return matrix, whole.labels


def rows_per_block(width: int) -> int:
    return max(1, min(_BLOCK_ROWS, _BLOCK_VALUES // max(1, width)))


def hashes_of(features: Features) -> U64:
    """One for each row, which depends on its features alone."""
    keys = keys_of([f"{name}={text}" for name, text, _ in features.columns])
    entries = keys[features.column] ^ features.value.view(np.uint64)
    for _ in range(2):
        entries = (entries ^ entries >> np.uint64(32)) * _ODD
    totals = np.zeros(len(entries) + 1, np.uint64)
    np.cumsum(entries, out=totals[1:])
    return np.asarray(totals[features.start[1:]] - totals[features.start[:-1]])


def numbered(count: int) -> tuple[str, ...]:
    """Names for features that have none."""
    return tuple(f"x{number}" for number in range(1, count + 1))


def _picked(column: Any, rows: I64) -> Any:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    return None if column is None else column[rows]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    return None if parts[0] is None else np.concatenate(parts)


def _compact(block: Block) -> Block:
    if isinstance(block.table, Matrix):
        with np.errstate(invalid="ignore"):
            small = block.table.values.astype(np.uint8)
        if np.array_equal(small, block.table.values):
            return replace(block, table=Matrix(block.table.names, small))
    return block
