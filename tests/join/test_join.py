from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from latelearn.formats.hashes import code_of
from latelearn.join.queues.queue import NEXT_SERIAL, keys_of
from tests.recorder import Correction, apply, outcome, recording_learner

pytestmark = pytest.mark.usefixtures("recorder")


def test_a_label_before_its_row_applies_just_after_the_prediction():
    log, report = outcome([("a", 0, "up"), ("b", 1, 1), ("a", 2, 2), ("c", 3, 3)])
    assert log == [("predict", 1), ("predict", 2), ("learn", 2, "up"), ("predict", 3)]
    assert (report.labels_early, report.overall.accuracy) == (1, 0)


def test_a_label_after_its_row_expired_is_an_orphan():
    log, report = outcome([("a", 0, 1), ("b", 1, 2), ("a", 11, "up"), ("b", 11, "up")], max_age=10)
    assert log[2:] == [("learn", 2, "up")]
    assert (report.rows_expired_by_age, report.labels_orphaned) == (1, 1)


def test_wide_rows_expire_before_they_fill_memory():
    _, report = outcome([(str(i), i, 1) for i in range(100)], max_waiting_values=20)
    assert (report.rows_waiting, report.rows_expired_by_count) == (10, 90)


def test_a_class_too_many_is_refused_and_its_row_goes_on_waiting():
    learner = recording_learner(max_classes=1)
    applied = apply(learner, [("a", 0, 1), ("b", 1, 2), ("a", 2, "x"), ("b", 3, "y")])
    assert applied.refused.tolist() == [1]
    assert (learner.report().labels, learner.report().rows_waiting) == (1, 1)


def test_labels_that_match_no_row_use_up_no_class():
    learner = recording_learner()
    strays = [(f"stray {i}", 0, f"junk {i}") for i in range(1500)]
    applied = apply(learner, [*strays, ("a", 1, 1), ("a", 2, "up"), ("stray 7", 3, 2)])
    assert (applied.refused.tolist(), learner.predictor.schema.classes) == ([], ["up", "junk 7"])


def test_an_early_label_that_finds_the_classes_full_is_counted():
    _, report = outcome([("b", 0, "y"), ("a", 1, 1), ("a", 2, "x"), ("b", 3, 2)], max_classes=1)
    assert (report.classes, report.labels_unusable, report.overall.scored) == (1, 1, 1)


def test_what_stands_for_an_id_or_a_label_never_changes():
    ids = [*map(str, range(200_000)), "", "\0", "\0\0", "é", "\U0001f600"]
    assert len(set(keys_of(ids).tolist())) == len(ids)
    assert keys_of(["a17"]).tolist() == [5518954505592933811]
    assert code_of("up") == 256325937167991


def plain_join(events):
    """The rules again, in dicts, for a stream whose rows all fit and never expire."""
    waiting, early, finished, log, counts = {}, {}, {}, [], Counter()

    def finish(id_, label):
        number = waiting.pop(id_)
        log.append(("learn", number, label))
        counts["labels"] += 1
        finished[id_] = number, label

    for id_, _, value in events:
        is_row = not isinstance(value, str)
        counts["rows"] += is_row
        if is_row and (id_ in waiting or id_ in finished):
            counts["rows_repeated"] += 1
            log.append(("answer", value))
            continue
        if is_row:
            waiting[id_] = value
            log.append(("predict", value))
            if id_ in early:
                counts["labels_early"] += 1
                finish(id_, early.pop(id_))
        elif id_ in waiting:
            finish(id_, value)
        elif id_ in finished and finished[id_][1] == value:
            counts["labels_repeated"] += 1
        elif id_ in finished:
            counts["labels_corrected"] += 1
            finished[id_] = (number := finished[id_][0]), value
            log.append(("learn", number, value))
        elif id_ in early:
            counts["labels_repeated" if early[id_] == value else "labels_corrected"] += 1
            early[id_] = value
        else:
            counts["corrections_unmatched"] += isinstance(value, Correction)
            early[id_] = value
    return log, counts + Counter(rows_waiting=len(waiting), labels_waiting=len(early))


def random_events(rng, size, ids):
    """At a steady pace, of times that floats hold exactly."""
    labels = [*"xyz", *"xyz", *map(Correction, "xyz")]
    values = [i if i < 4 or rng.random() < 0.5 else labels[rng.integers(9)] for i in range(size)]
    return [(str(rng.integers(ids)), i / 128, value) for i, value in enumerate(values)]


@given(
    seed=st.integers(0, 2**32),
    ids=st.sampled_from([1, 5, 50, 2000]),
    batch=st.sampled_from([3, 64, 5000]),
)
def test_the_compiled_join_follows_the_rules_in_any_batches(seed, ids, batch):
    events = random_events(np.random.default_rng(seed), min(3000, 80 * batch), ids)
    learner = recording_learner()
    for start in range(0, len(events), batch):
        apply(learner, events[start : start + batch])
    log, counts = plain_join(events)
    assert learner.predictor.model.log == log
    assert learner.join.counters() == {name: counts[name] for name in learner.join.counters()}


MANY = 30_000


def test_no_room_is_kept_for_rows_that_cannot_finish_yet():
    learner = recording_learner()
    for first in range(0, MANY, 500):
        apply(learner, [(str(i), i, 0) for i in range(first, first + 500)])
    assert learner.report().rows_waiting == MANY
    assert len(learner.join.finished.queue.alive) < MANY / 5


@pytest.mark.parametrize("why", ["age", "settling", "count", "values"])
def test_a_few_records_can_finish_every_waiting_row(why):
    learner = recording_learner(max_age=100, settle_after=10 * (why == "settling"))
    for first in range(0, MANY, 500):
        rows = [(str(i), i / MANY, 0) for i in range(first, first + 500)]
        labels = [(id_, time, "up") for id_, time, _ in rows if why == "settling"]
        apply(learner, rows + labels)
    limits = {"count": {"max_waiting": 5}, "values": {"max_waiting_values": 5}}.get(why, {})
    learner.join.limits = replace(learner.join.limits, **limits)
    time = {"age": 200, "settling": 15}.get(why, 1)
    for i in range(502):  # one by one, until the clock has followed
        apply(learner, [(f"later {i}", time + i / 1000, 0)])
    finished = learner.join.finished.queue
    assert learner.report().rows_waiting <= 502
    assert finished.marks[NEXT_SERIAL] >= MANY - 5
    assert learner.join.finished.size <= len(finished.alive)
