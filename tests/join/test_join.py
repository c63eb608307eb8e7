from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latelearn.join.merge import merge_fetched
from latelearn.join.queue import keys_of
from tests.recorder import apply, recording_learner

pytestmark = pytest.mark.usefixtures("recorder")


def outcome(events, **limits):
    learner = recording_learner(**limits)
    apply(learner, events)
    return learner.predictor.model.log, learner.report()


def test_rows_go_first_on_a_tie_and_the_rest_waits_unless_flushed():
    rows, labels = np.array([1.0, 2.0, 3.0]), np.array([2.0, 3.0, 4.0])
    order, certain = merge_fetched(rows, labels)
    assert (order.tolist(), certain) == ([0, 0, 1, 0, 1, 1], 4)


def test_a_label_before_its_row_applies_just_after_the_prediction():
    log, report = outcome([("a", 0, "up"), ("b", 1, 1), ("a", 2, 2), ("c", 3, 3)])
    assert log == [("predict", 1), ("predict", 2), ("learn", 2, "up"), ("predict", 3)]
    assert (report.labels_early, report.overall.accuracy) == (1, 0)


def test_a_row_is_learnt_once_from_its_first_label():
    log, report = outcome([("a", 0, 1), ("a", 1, "up"), ("a", 2, "down")])
    assert log == [("predict", 1), ("learn", 1, "up")]
    assert (report.labels_repeated, report.classes) == (1, 1)


def test_a_row_whose_id_is_waiting_is_answered_and_replaces_the_old_one():
    log, report = outcome([("a", 0, 1), ("a", 1, 2), ("a", 2, "up")])
    assert log == [("predict", 1), ("predict", 2), ("learn", 2, "up")]
    assert report.rows_replaced == 1


def test_a_label_after_its_row_expired_is_an_orphan():
    log, report = outcome([("a", 0, 1), ("b", 1, 2), ("a", 11, "up"), ("b", 11, "up")], max_age=10)
    assert log[2:] == [("learn", 2, "up")]
    assert (report.rows_expired_by_age, report.labels_orphaned) == (1, 1)


def test_wide_rows_expire_before_they_fill_memory():
    _, report = outcome([(str(i), i, 1) for i in range(100)], max_waiting_values=20)
    assert (report.rows_waiting, report.rows_expired_by_count) == (10, 90)


def test_label_on_expiry_labels_and_scores_the_rest():
    events = [("a", 0, 1), ("b", 1, 2), ("b", 2, "fraud"), ("c", 20, 3)]
    log, report = outcome(events, max_age=10, label_on_expiry="fine")
    assert log[2:] == [("learn", 2, "fraud"), ("learn", 1, "fine"), ("predict", 3)]
    assert report.overall.scored == 2


def test_a_class_too_many_is_refused_and_its_row_goes_on_waiting():
    learner = recording_learner(max_classes=1)
    applied = apply(learner, [("a", 0, 1), ("b", 1, 2), ("a", 2, "x"), ("b", 3, "y")])
    assert applied.refused.tolist() == [1]
    assert (learner.report().labels, learner.report().rows_waiting) == (1, 1)


def test_ids_have_distinct_keys_that_never_change():
    ids = [*map(str, range(200_000)), "", "\0", "\0\0", "é", "\U0001f600"]
    for half in keys_of(ids).T:
        assert len(set(half.tolist())) == len(ids)
    assert keys_of(["a17"]).tolist() == [[5518954505592933811, 14058165313092398343]]


def plain_join(events, max_age, max_waiting, remembered_ids):
    """The rules again, in dicts."""
    waiting, early, finished, log, counts = {}, {}, {}, [], Counter()

    def finish(id_, label):
        _, number = waiting.pop(id_)
        log.extend([("learn", number, label)] if label else [])
        finished.pop(id_, None)
        finished[id_] = label
        if len(finished) > remembered_ids:
            del finished[next(iter(finished))]

    def expire(now):
        for id_, (time, _) in list(waiting.items()):
            if time < now - max_age or len(waiting) > max_waiting:
                counts[
                    "rows_expired_by_age" if time < now - max_age else "rows_expired_by_count"
                ] += 1
                finish(id_, None)
        for id_, (time, _) in list(early.items()):
            if time < now - max_age or len(early) > max_waiting:
                counts["labels_orphaned"] += 1
                del early[id_]

    for id_, time, value in events:
        expire(time)
        if not isinstance(value, str):
            counts["rows_replaced"] += waiting.pop(id_, None) is not None
            waiting[id_] = time, value
            log.append(("predict", value))
            if id_ in early:
                counts["labels_early"] += 1
                finish(id_, early.pop(id_)[1])
        elif id_ in waiting:
            finish(id_, value)
        elif id_ in finished or id_ in early:
            counts["labels_repeated" if finished.get(id_, True) else "labels_orphaned"] += 1
        else:
            early[id_] = time, value
        expire(time)
    return log, counts + Counter(rows_waiting=len(waiting), labels_waiting=len(early))


def random_events(rng, size, ids):
    times = np.cumsum(rng.integers(1, 4, size)).tolist()
    values = [i if rng.random() < 0.5 else "xyz"[rng.integers(3)] for i in range(size)]
    return [(str(rng.integers(ids)), *pair) for pair in zip(times, values, strict=True)]


@given(
    seed=st.integers(0, 2**32),
    ids=st.sampled_from([1, 5, 50, 2000]),
    batch=st.sampled_from([3, 64, 5000]),
    limits=st.fixed_dictionaries(
        {
            name: st.sampled_from([1, 7, 300])
            for name in ("max_age", "max_waiting", "remembered_ids")
        }
    ),
)
def test_the_compiled_join_follows_the_rules_in_any_batches(seed, ids, batch, limits):
    events = random_events(np.random.default_rng(seed), min(4000, 100 * batch), ids)
    learner = recording_learner(**limits)
    for start in range(0, len(events), batch):
        apply(learner, events[start : start + batch])
    log, counts = plain_join(events, **limits)
    assert learner.predictor.model.log == log
    for name in (*learner.join.counters(), "rows_waiting", "labels_waiting"):
        assert getattr(learner.report(), name) == counts[name], name
