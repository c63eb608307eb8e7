"""What a stream's topics hold, as scenes in the order in which a worker would take that backlog."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, fields, replace

import numpy as np
import pyarrow as pa

from latelearn.backtesting.settings import Settings
from latelearn.backtesting.spool import Spool
from latelearn.errors import DataError, SettingsError
from latelearn.flags import ShapeFlags, split
from latelearn.formats.batches import Labels, Scene
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import Rejected
from latelearn.formats.registry import open_registry
from latelearn.formats.shape import RecordShape
from latelearn.jit.arrays import I64, Bools
from latelearn.join.merge import LABEL
from latelearn.join.queues.queue import keys_of
from latelearn.kafka.inputs.backlog import read_backlog
from latelearn.kafka.stream import Topics
from latelearn_producers.sorting.final_labels import CORRECTS, UNKNOWN, UNSCORED
from latelearn_producers.sorting.spans import Span, is_within
from latelearn_producers.sorting.tables import Tables

_log = logging.getLogger(__name__)
_SHAPE = [each.name for each in fields(ShapeFlags)]
_BATCH = 8192


class Backlog:
    """It stands in for a `Playing`."""

    has_ids = has_times = True
    is_generated = False

    def __init__(self, settings: Settings) -> None:
        flags, reading = settings.stream, asdict(settings.reading)
        for group in settings.reading, settings.scenario:
            for each in fields(group):
                if getattr(group, each.name) != each.default and each.name not in (
                    *_SHAPE,
                    "data_dir",
                ):
                    raise SettingsError(f"--{each.name.replace('_', '-')} is not for a --stream")
        self._topics = Topics(
            stream=flags.stream or Topics().stream,
            features_topic=flags.features_topic,
            labels_topic=flags.labels_topic,
        )
        given = asdict(flags) | reading
        given["missing_label"] = (settings.reading.missing_label or "",)
        self._shape = RecordShape(**ShapeFlags(**{name: given[name] for name in _SHAPE}).given())
        self._connection = settings.connection
        self.name = flags.stream or self._topics.features
        self.base_features, self.roles = split(settings.seeding.base_features), dict[str, str]()
        self.amount: str | None = None  # the feature that must be a sum of money
        self.total: int | None = None
        self.counts = Counter[str]()

    def scenes(
        self,
        base_features: tuple[str, ...],
        *,
        regression: bool,
        positives_only: bool,
        wait: float,
        skipped: Sequence[Span],
        on_progress: Callable[[int], None],
    ) -> Iterator[Scene]:
        """Reads the topics through first, since a row's final label may come at their very end."""
        spool, tables, events = Spool[Scene](), Tables(has_classes=not regression), 0
        with closing(self._read(regression)) as scenes:
            for scene in scenes:
                scene = self._without(scene, is_within(skipped, scene.labels.times))
                assert scene.order is not None
                rows, labels, is_label = scene.rows, scene.labels, scene.order & LABEL > 0
                turns = events + np.arange(len(is_label), dtype=np.float64)
                tables.add_rows(keys_of(rows.ids), turns[~is_label], rows.times, {})
                keys, values, flags = keys_of(labels.ids), labels.values, _flags(labels)
                tables.add_labels(keys, turns[is_label], labels.times, values, flags=flags)
                spool.append(scene)
                if any(value is not None for value in rows.baseline or ()):
                    self.roles["baseline"] = self._shape.baseline_path or ""
                events += len(turns)
                on_progress(tables.rows)
        if not tables.rows:
            raise DataError(f"the topic {self._topics.features} has no rows")
        self.total, self.counts["labels_without_row"] = tables.rows, tables.resolve(wait)
        return _with_truths(spool, tables)

    def _read(self, regression: bool) -> Generator[Scene, None, None]:
        topics = self._topics.features, self._topics.labels
        registry = open_registry(self._connection.registry_config())
        decoder = Decoder(
            self._shape, regression=regression, registry=registry, topics=topics, amount=self.amount
        )
        for rows, labels, order, _ in read_backlog(self._connection, self._topics, decoder):
            self._note(topics[0], rows.rejected)
            self._note(topics[1], labels.rejected)
            if len(order):
                yield Scene(rows.batch, labels.batch, order=order)

    def _note(self, topic: str, rejected: list[Rejected]) -> None:
        for one in rejected:
            if not self.counts["records_refused"]:
                _log.warning("records are refused, as by a worker. In %s: %s", topic, one.error)
            self.counts["records_refused"] += 1

    def _without(self, scene: Scene, is_skipped: Bools) -> Scene:
        self.counts["labels_skipped"] += int(is_skipped.sum())
        if not is_skipped.any() or scene.order is None:
            return scene
        edges = np.flatnonzero(np.diff(~is_skipped, prepend=False, append=False)).tolist()
        runs = map(scene.labels.between, [0, *edges[::2]], [0, *edges[1::2]])
        order = np.delete(scene.order, np.flatnonzero(scene.order & LABEL)[is_skipped])
        return replace(scene, labels=Labels.concat(list(runs)), order=order)


def _flags(labels: Labels) -> I64:
    flags = UNSCORED * (~labels.scored).astype(np.int64)
    for marks, flag in (labels.corrects, CORRECTS), (labels.unknown, UNKNOWN):
        if marks is not None:
            flags[marks] |= flag
    return flags


def _with_truths(scenes: Spool[Scene], tables: Tables) -> Iterator[Scene]:
    batches = tables.labelled("position", _BATCH)
    found = pa.Table.from_batches([next(batches)])
    for scene in scenes:
        while len(found) < len(scene.rows):
            found = pa.Table.from_batches([*found.to_batches(), next(batches)])
        own, found = found[: len(scene.rows)], found[len(scene.rows) :]
        yield replace(
            scene,
            truths=tables.labels_of(own["label"].to_pylist()),
            is_scored=own["is_scored"].to_numpy(),
            dates=np.column_stack((scene.rows.times, own["label_time"].to_numpy())),
        )
