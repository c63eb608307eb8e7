"""Many partitions into one order: on a backlog, and live."""

import random

import numpy as np
import pytest

from latelearn.formats.batches import NO_LABELS, NO_ROWS
from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from latelearn.join.merge import AHEAD, LABEL, merge
from latelearn.kafka.inputs.buffer import LABEL_STALL_SECONDS, STALL_SECONDS, TopicBuffer
from latelearn.kafka.inputs.inbox import Inbox
from latelearn.kafka.transport import Fetched
from tests.kafka.driver import NOW, deliver, label, record, row


def inbox_of(row_ends, label_ends):
    decoder = Decoder(RecordShape())
    rows = TopicBuffer("rows", NO_ROWS, decoder.rows, has_labels=False)
    labels = TopicBuffer("labels", NO_LABELS, decoder.labels, has_labels=True)
    for buffer, ends in (rows, row_ends), (labels, label_ends):
        for number, end in enumerate(ends):
            buffer.assign(number, 0, backlog_end=end, now=NOW)
    return Inbox(rows, labels)


def events_of(taken):
    """Rows as their ids, and labels as theirs after a `+`."""
    rows, labels = iter(taken.rows.batch.ids), iter(taken.labels.batch.ids)
    return [f"+{next(labels)}" if event & LABEL else next(rows) for event in taken.order]


def worked_off(rows, labels, counts, seed=0, stamp_of=lambda _: 0):
    """Spreads a backlog unevenly over partitions, and fetches it in random pieces."""
    rng, logs = random.Random(seed), {}
    for topic, values, count in zip(("rows", "labels"), (rows, labels), counts, strict=True):
        logs |= {(topic, number): [] for number in range(count)}
        for i, value in enumerate(values):
            log = logs[topic, number := int(count * rng.random() ** 2)]
            log.append(record(value, None, len(log), number))
            log[-1].timestamp += stamp_of(i)
    inbox = inbox_of(
        *([len(log) for (t, _), log in logs.items() if t == topic] for topic in ("rows", "labels"))
    )
    events, now = [], NOW
    while inbox.rows.lag or inbox.labels.lag:
        request, fetched, now = inbox.request(), {}, now + rng.choice((0.01, 2))
        for where, start in request.positions.items():
            if request.wanted[where] and rng.random() < 0.7:
                part = logs[where][start : start + min(request.wanted[where], rng.randint(1, 900))]
                fetched[where] = Fetched(start, part, start + len(part), len(logs[where]), now)
        inbox.add(fetched, now)
        events += events_of(inbox.take(now))
    return events


def history(size=4000, step=1, name="r{}".format):
    """Times rise every `step` rows. Each label comes 50 rows after its row."""
    rows = [row(name(i), i // step) for i in range(size)]
    return rows, [label(name(i), (i + 50) // step) for i in range(size)]


def in_time_order(rows, labels):
    events = [(r["time"], 0, r["id"]) for r in rows] + [
        (v["time"], 1, "+" + v["id"]) for v in labels
    ]
    return [name for *_, name in sorted(events, key=lambda event: event[:2])]


@pytest.mark.parametrize("counts", [(1, 1), (12, 12), (6, 3), (2, 40)])
@pytest.mark.parametrize("step", [1, 700], ids=["seconds", "whole days"])
def test_a_backlog_is_applied_in_time_order_however_it_is_partitioned_and_fetched(counts, step):
    rows, labels = history(step=step)
    assert worked_off(rows, labels, counts, step) == in_time_order(rows, labels)


def test_ties_between_random_ids_go_in_the_order_in_which_they_were_produced():
    rows, labels = history(step=700, name=lambda i: f"{random.Random(i).getrandbits(64):x}")
    assert worked_off(rows, labels, (7, 5), stamp_of=int) == in_time_order(rows, labels)


@pytest.mark.parametrize("ahead", [30, 3000, 10**6])
@pytest.mark.parametrize("step", [1, 700], ids=["seconds", "whole days"])
def test_a_row_or_label_with_a_stray_time_holds_up_nothing_in_its_partition(ahead, step):
    rows, labels = history(step=step)
    expected = in_time_order(rows, labels)
    for at in 2400, 1000, 300:
        rows.insert(at, row(f"stray{at}", at // step + ahead))
        labels.insert(at, label(f"stray{at}", labels[at]["time"] + ahead))
    assert [e for e in worked_off(rows, labels, (6, 3)) if "stray" not in e] == expected


@pytest.mark.parametrize("seed", range(5))
def test_records_that_are_sent_again_move_no_other(seed):
    rng, size, sides = np.random.default_rng(seed), 3000, []
    for times in np.arange(size) * 1.0, np.arange(size) + 20.5:
        cuts = np.sort(rng.choice(np.arange(1, size), 8, replace=False))
        parts = []
        for first, stop in zip([0, *cuts], [*cuts, size], strict=True):
            snapshot = times[max(0, stop - rng.choice([1, 5, 2000])) : stop]
            parts += [times[first:stop], snapshot if rng.random() < 0.7 else times[:1]]
        all_times = np.concatenate(parts)
        sides.append((all_times, np.unique(all_times, return_index=True)[1], times))
    (rows, first_rows, own_rows), (labels, first_labels, own_labels) = sides
    order = merge(rows, labels)
    at = np.flatnonzero(order & LABEL == 0)[first_rows], np.flatnonzero(order & LABEL)[first_labels]
    np.testing.assert_array_equal(order[np.sort(np.concatenate(at))], merge(own_rows, own_labels))


def test_rows_go_first_on_a_tie_and_a_stray_row_is_marked():
    order = merge(np.array([1.0, 99, 2, 3]), np.array([2.0, 3, 4]))
    assert order.tolist() == [0, AHEAD, 0, LABEL, 0, LABEL, LABEL]


class Live:
    """Three partitions of rows and two of labels, whose times are those of the wall clock."""

    def __init__(self):
        self.inbox, self.now = inbox_of([0] * 3, [0] * 2), NOW
        self.poll(heard=range(3))
        assert self.poll({0: [0]}, heard=range(3)) == ["r0"]

    def poll(
        self, rows=None, labels=None, *, after=0.01, heard=(), rows_behind=None, labels_behind=None
    ):
        """Times are by partition. `heard` are the partitions of rows that a leader confirms."""
        self.now += after
        rows = {n: [row(f"r{t}", NOW + t) for t in own] for n, own in (rows or {}).items()}
        labels = {n: [label(f"r{t}", NOW + t) for t in own] for n, own in (labels or {}).items()}
        unheard = {n: [] for n in rows_behind or ()} | rows
        deliver(self.inbox.rows, unheard, self.now, rows_behind, is_heard=False)
        deliver(self.inbox.rows, {number: [] for number in heard}, self.now)
        deliver(self.inbox.labels, {0: [], 1: []} | labels, self.now, labels_behind)
        return events_of(self.inbox.take(self.now))


def test_idle_partitions_hold_up_no_live_row():
    assert Live().poll({1: [1, 2]}) == ["r1", "r2"]


def test_a_label_does_not_pass_a_row_that_an_idle_partition_may_still_deliver():
    live = Live()
    assert live.poll({0: [3]}, {0: [2]}) == ["r3"]
    assert live.inbox.request().to_confirm >= {("rows", 1), ("rows", 2)}
    assert live.poll({1: [1], 0: [4]}) == ["r1", "r4"]
    assert live.poll({0: [4.5]}, heard=[1, 2]) == ["+r2", "r4.5"]


def test_a_label_needs_no_leaders_word_once_every_partition_has_had_a_later_row():
    live = Live()
    assert live.poll({0: [2], 1: [3]}, {1: [1]}) == ["r2", "r3"]
    assert live.poll({2: [4]}) == ["+r1", "r4"]


@pytest.mark.parametrize("stalled", ["rows_behind", "labels_behind"])
def test_a_stalled_partition_holds_up_rows_for_a_few_seconds_and_only_once(stalled):
    live, behind = Live(), {stalled: {1: 5}}
    assert live.poll({0: [1]}, **behind) == []
    waits = [live.poll(after=0.5, **behind) for _ in range(int(2 * STALL_SECONDS))]
    assert (any(waits[:-1]), waits[-1]) == (False, ["r1"])
    assert live.poll({0: [2]}, **behind) == ["r2"]
    assert live.inbox.rows.stalled + live.inbox.labels.stalled == 1


def test_labels_wait_for_the_rows_of_a_stalled_partition():
    live, stalled = Live(), {"rows_behind": {1: 1}, "heard": [0, 2]}
    events = live.poll({0: [3]}, {0: [2]}, **stalled)
    events += [e for _ in range(20) for e in live.poll(after=1, **stalled)]
    assert events == ["r3"]
    assert live.poll({1: [1, 4]}, heard=[0, 2]) == ["r1", "+r2", "r4"]


@pytest.mark.parametrize("rows_behind", [{1: 1}, {}], ids=["with rows", "with no word"])
def test_labels_wait_for_a_stalled_partition_for_half_a_minute_and_only_once(rows_behind):
    live, stalled = Live(), {"rows_behind": rows_behind, "heard": [0, 2]}
    waits = [live.poll({0: [3]}, {0: [2]}, after=1, **stalled)]
    waits += [live.poll(after=1, **stalled) for _ in range(int(LABEL_STALL_SECONDS) + 2)]
    assert waits.index(["+r2"]) == pytest.approx(LABEL_STALL_SECONDS, abs=1)
    assert live.poll({0: [5], 2: [6]}, {0: [4]}, **stalled) == ["+r4", "r5", "r6"]


def test_labels_wait_out_any_time_in_which_no_partition_is_heard():
    live = Live()
    events = live.poll({0: [3]}, {0: [2]}, after=1)
    events += [e for _ in range(100) for e in live.poll(after=1)]
    assert (events + live.poll(heard=[0, 2], after=2), len(live.inbox.labels)) == (["r3"], 1)


def test_history_that_is_replayed_live_waits_to_hear_of_the_idle_partitions():
    live = Live()
    assert live.poll({0: [100, 300]}, {0: [250]}) == []
    assert live.poll({1: [200]}, heard=range(3)) == ["r100", "r200", "+r250", "r300"]


def test_a_partition_that_is_far_ahead_is_not_fetched_while_the_others_are():
    inbox = inbox_of([10**6] * 4, [0])
    for _ in range(30):
        for (topic, number), wanted in inbox.request().wanted.items():
            first = inbox.rows.partitions[number].position + 10**6 * (number == 0)
            values = [row("a", first + i) for i in range(min(wanted, 300))] * (topic == "rows")
            deliver(getattr(inbox, topic), {number: values}, NOW)
        inbox.take(NOW)
    assert inbox.rows.partitions[0].position < 1500 < 8000 < inbox.rows.partitions[1].applied
