"""A large change is written, read and translated a piece at a time."""

import tracemalloc
import weakref

import numpy as np
import pytest

from latelearn.errors import StateError
from latelearn.formats.batches import NO_LABELS, Rows
from latelearn.formats.features import Features
from latelearn.jit import pages
from latelearn.storage import checkpoint
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of
from latelearn.training.waiting_rows import drop_features
from tests.kafka.driver import Driver, label, row
from tests.kafka.simulation import feed
from tests.kafka.test_recovery import trained
from tests.storage import test_replace
from tests.streams import assert_same_state, messy_stream


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pages, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(checkpoint, "_MOST_COPIED", 0)


def with_cards(**spec):
    (rows, labels), driver = messy_stream(900), Driver(given=GivenSettings(spec=spec))
    records = [row(str(i), i, card=f"c{i % 400}", **own) for i, own in enumerate(rows)]
    driver.poll(records, [label(str(i), i + 500, value) for i, value in enumerate(labels[:399])])
    return driver


def inputs_of(learner):
    rows = learner.join.rows.export(learner.join.rows.live())
    return {name: rows[name] for name in ("entries", "indices", "values", "token", "context")}


def test_a_change_in_many_containers_is_restored_whole_or_not_at_all(small_pieces):
    driver = with_cards(entity=("card",))
    written = driver.checkpoint(part_bytes=5000)
    restored = Driver(written).learner
    assert_same_state(restored.export(), driver.learner.export())
    for kind in b"change", b"entities":
        keys = [key for key in written if kind in key]
        last_container = [key for key in keys if written[key][:4] == written[keys[-1]][:4]]
        assert len(last_container) < len(keys)
        with pytest.raises(StateError, match="a part is missing"):
            Driver(written | dict.fromkeys(last_container))


@pytest.mark.parametrize("other", ["an earlier version", "skipe-rnn", "panel"])
def test_undoing_a_change_gives_every_row_back_as_it_was(other, small_pieces):
    driver = with_cards()
    earlier = model_of(driver.learner.predictor)
    driver.poll([row("a", 900, card="c1")], [label("400", 899.5, "cat")])
    before, version = inputs_of(driver.learner), model_of(driver.learner.predictor)
    is_version = other == "an earlier version"
    driver.learner.replace(earlier.predictor() if is_version else test_replace.trained(other))
    if is_version:  # only the target encodings differ
        kept = driver.learner.export()["rows.former_values"]
        assert 0 < len(kept) < len(before["values"]) / 3
    driver.checkpoint()
    restored = Driver(driver.checkpoints).learner
    restored.replace(version.predictor())
    assert_same_state(inputs_of(restored), before)


def test_evicted_features_leave_the_rows_of_every_piece(small_pieces):
    learner = with_cards().learner
    before, rows = inputs_of(learner), learner.join.rows
    changed = drop_features(rows.payload, rows.size, np.array([1], np.int32))
    after, stays = inputs_of(learner), before["indices"] != 1
    np.testing.assert_array_equal(after["values"], before["values"][stays])
    np.testing.assert_array_equal(changed, np.flatnonzero(after["entries"] < before["entries"]))


def test_a_rollback_and_its_checkpoint_copy_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(pages, "PIECE_BYTES", 100_000)
    monkeypatch.setattr(checkpoint, "_MOST_COPIED", 0)
    driver, count = Driver(), 20_000
    numbers = np.random.default_rng(0).normal(size=(count, 50))
    features = Features.from_matrix([f"x{i}" for i in range(50)], numbers)
    rows = Rows(list(map(str, range(count))), np.arange(count, dtype=float), features)
    driver.learner.apply(rows, NO_LABELS, np.zeros(count, np.uint8))
    driver.checkpoint()
    version = model_of(driver.learner.predictor).predictor()
    tracemalloc.start()
    driver.learner.replace(version)
    records = driver.archive.records(driver.trainer.snapshot(driver.now), 1 << 19)
    written = sum(len(value or b"") for _, value in records)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert written > numbers.nbytes * 0.8
    assert peak < numbers.nbytes / 2


def test_no_row_is_applied_while_a_checkpoint_still_reads_the_learner(small_pieces):
    cluster, process = trained()
    [task] = process.worker.tasks.values()
    run_writes, process.writes.run_one = process.writes.run_one, lambda: None
    task.trainer.start.journal.must_restart = True
    task.checkpointer.start(cluster.now)
    before = len(cluster.predictions())
    feed(cluster, range(before, before + 10))
    cluster.run(3)
    assert len(cluster.predictions()) == before
    process.writes.run_one = run_writes
    cluster.run(3)
    assert len(cluster.predictions()) == before + 10


def test_a_model_that_was_lost_is_freed_before_its_checkpoint_is_restored():
    cluster, process = trained()
    learner = process.worker.tasks[0].trainer.learner  # as a traceback would hold it
    rows = weakref.ref(learner.join.rows)
    cluster.epochs = {name: epoch + 1 for name, epoch in cluster.epochs.items()}
    feed(cluster, range(20, 30))
    cluster.run(8)
    assert process.worker.tasks[0].trainer.learner.report().rows == 30
    assert rows() is None
