"""Fills a stream's checkpoint with copies of what it holds, under new ids.

Reaching a worker's default limits by sending rows would take twelve million of them.
"""

from typing import cast

import msgspec
import numpy as np

from latelearn.entities.histories import CELLS_AN_ENTITY, Histories
from latelearn.jit.arrays import I64, U64
from latelearn.join.queues.store import Store
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.transport import Transport
from latelearn.storage.checkpoint import Snapshot
from latelearn.training.learner import Learner

_random = np.random.default_rng(0)


def fill_checkpoint(cluster: Cluster, rows: int, finished_ids: int) -> None:
    """Any entity store is filled to its limit. No worker may be running."""
    writer = CheckpointWriter(cast(Transport, cluster), cluster.topics, cluster.metadata(), 0)
    loaded = writer.log.archive.load()
    assert loaded
    learner = Learner.restored(loaded.header.learner, loaded.state, loaded.changes)
    join, journal = learner.join, loaded.journal
    _copy_rows(join.rows, join.waiting, rows - join.rows_waiting)
    _copy_ids(join.ids.store, finished_ids)
    join.recount()
    if learner.entities:
        _copy_histories(learner.entities.histories)
    state, needed_by_last, journal.must_restart = learner.state(), journal.oldest, True
    change = journal.advance(learner)
    header = msgspec.structs.replace(
        loaded.header, generation=journal.generation, oldest=journal.oldest
    )
    writer.write(Snapshot(header, state, change, needed_by_last), [], lambda _: None)


def _new_keys(*shape: int) -> U64:
    return _random.integers(2**64, size=shape, dtype=np.uint64)


def _copy_rows(rows: Store, waiting: I64, count: int) -> None:
    originals = rows.export(waiting)
    for _ in range(count // len(waiting)):
        rows.extend(originals | {"key": _new_keys(len(waiting))})


def _copy_ids(blocks: Store, count: int) -> None:
    ids_a_block = blocks.payload.columns["ids"].shape[1]
    ids = blocks.export(np.repeat(blocks.live()[0], count // ids_a_block))
    blocks.extend(ids | {"ids": _new_keys(*ids["ids"].shape)})


def _copy_histories(histories: Histories) -> None:
    """With as many cells as the limit allows."""
    sizes = histories.table.size[: len(histories)]
    order = np.argsort(abs(sizes - CELLS_AN_ENTITY), kind="stable")
    fits = np.cumsum(sizes[order]) <= CELLS_AN_ENTITY * np.arange(1, len(order) + 1)
    originals = histories.records(order[: np.flatnonzero(fits)[-1] + 1])
    for _ in range((histories.most_entities - len(histories)) // len(originals.key)):
        histories.put(originals._replace(key=_new_keys(len(originals.key))))
