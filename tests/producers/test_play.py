import subprocess
import sys
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latelearn.errors import SettingsError
from latelearn_producers.data import open_data
from latelearn_producers.play import expected_rows, play
from latelearn_producers.settings import Reading, Scenario, parse_delay
from latelearn_producers.source import Block, Matrix, Source
from tests.producers.orders import played_order, stamped

NAMES = ("base", "b", "c")


def source_of(labels, *, step=3, ids=None, times=None, waits=None):
    """Every feature of a row is its position in the data."""
    values = np.repeat(np.arange(len(labels), dtype=float), 3).reshape(-1, 3)
    times, waits = (None if a is None else np.array(a, float) for a in (times, waits))
    whole = Block(Matrix(NAMES, values), list(labels), ids, times, waits)
    cuts = np.split(np.arange(len(labels)), range(step, len(labels), step))
    return Source(
        NAMES,
        lambda: map(whole.take, cuts),
        len(labels),
        has_times=times is not None,
        has_waits=waits is not None,
    )


def order(source, loop=False, **scenario):
    return " ".join(played_order(play(source, Scenario(**scenario), loop=loop)))


def rows_of(scenes):
    return [row for scene in scenes for row in scene.rows.features.to_dicts()]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({}, "0 L0 1 L1 2 L2 3 L3"),
        ({"delay": "2"}, "0 1 2 L0 3 L1 L2 L3"),
        ({"delay": "99"}, "0 1 2 3 L0 L1 L2 L3"),
        ({"delay": "never"}, "0 1 2 3"),
        ({"delay": "never", "initial_labels": 2}, "0 L0 1 L1 2 3"),
        ({"delay": "2", "initial_labels": 1}, "0 L0 1 2 3 L1 L2 L3"),
        ({"delay": "1", "limit": 2}, "0 1 L0 L1"),
        ({"delay": "200ms", "rate": 10}, "0 1 2 L0 3 L1 L2 L3"),
        ({"delay": "199ms", "rate": 10}, "0 1 L0 2 L1 3 L2 L3"),
        ({"delay": "1", "rate": 1e9}, "0 1 L0 2 L1 3 L2 L3"),
    ],
)
def test_labels_follow_the_row_that_the_scenario_says(scenario, expected):
    assert order(source_of([0, 1, 0, 1]), **scenario) == expected


@pytest.mark.parametrize(("delay", "accuracy"), [("0", 85.33), ("50", 59.15), ("500", 46.88)])
def test_no_change_on_electricity_gets_the_known_figures(data_dir, delay, accuracy):
    source = open_data("electricity", Reading(data_dir=data_dir))
    labels, last, hits = source.whole().labels, None, 0
    for event in played_order(play(source, Scenario(delay=delay))):
        if event.startswith("L"):
            last = labels[int(event[1:])]
        else:
            hits += labels[int(event)] == last
    assert 100 * hits / len(labels) == pytest.approx(accuracy, abs=0.006)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.none() | st.integers(-1, 6)), min_size=1, max_size=30),
    st.integers(1, 8),
    st.sampled_from([0, 1_700_000_000]),
)
def test_own_delays_follow_every_row_up_to_their_time_whatever_the_blocks(rows, step, epoch):
    times, waits = epoch + np.cumsum([gap for gap, _ in rows]), [wait for _, wait in rows]
    events = [(time, 0, i, str(i)) for i, time in enumerate(times)]
    events += [(times[i] + max(w, 0), 1, i, f"L{i}") for i, w in enumerate(waits) if w is not None]
    scenes = list(play(source_of([0] * len(rows), step=step, times=times, waits=waits), Scenario()))
    assert played_order(scenes) == [name for *_, name in sorted(events)]
    row_times = [time for _, time in stamped(scene.rows for scene in scenes)]
    assert all(a < b for a, b in pairwise(row_times))
    np.testing.assert_allclose(row_times, times, rtol=0, atol=1e-4)


@given(st.integers(1, 40), st.sampled_from(["0", "7", "0.35s"]), st.booleans())
def test_block_sizes_change_nothing(step, delay, shuffle):
    scenario = Scenario(
        delay=delay, rate=10, availability=0.5, initial_labels=4, shuffle=shuffle, limit=33
    )

    def played(step):
        scenes = list(play(source_of([0, 1, None, 1] * 10, step=step), scenario))
        return rows_of(scenes), stamped(s.rows for s in scenes), stamped(s.labels for s in scenes)

    assert played(step) == played(100)


def test_a_row_without_a_label_is_never_labelled_but_zero_and_false_are_labels():
    assert order(source_of([0, None, False])) == "0 L0 1 2 L2"


def test_initial_labels_are_unscored_and_the_rest_withheld():
    scenes = list(play(source_of("abcde", step=2), Scenario(delay="never", initial_labels=3)))
    assert [label for s in scenes for label in np.array(s.truths)[s.is_scored]] == ["d", "e"]
    assert all(scene.is_withheld for scene in scenes)
    assert [label for s in scenes for label in s.labels.values] == ["a", "b", "c"]
    assert not any(scene.labels.scored.any() for scene in scenes)


def test_labels_after_the_initial_ones_are_scored():
    (scene,) = play(source_of("abc"), Scenario(initial_labels=1))
    assert scene.labels.scored.tolist() == [False, True, True]
    assert ((~scene.is_scored).sum(), scene.is_withheld) == (1, False)


def test_availability_drops_that_share_of_features_but_no_base_one():
    source, scenario = source_of([0, 1] * 2000, step=500), Scenario(availability=0.7)
    rows = rows_of(play(source, scenario, base_features=["base"]))
    assert all("base" in row for row in rows)
    assert np.mean(["b" in row for row in rows]) == pytest.approx(0.7, abs=0.03)
    assert np.mean([len(row) == 3 for row in rows]) == pytest.approx(0.49, abs=0.03)
    assert rows != rows_of(play(source, scenario, base_features=["base"], seed=1))


@pytest.mark.parametrize(
    ("scenario", "widths"),
    [
        ({"obsolete_after": 2}, [3, 3, 1, 1, 1]),
        ({"sudden_at": 4}, [1, 1, 1, 3, 3]),
        ({"sudden_at": 2, "obsolete_after": 4}, [1, 3, 3, 3, 1]),
    ],
)
def test_features_vanish_and_appear_at_rows_counted_from_one(scenario, widths):
    scenes = play(source_of([0] * 5), Scenario(**scenario), base_features=["base"])
    assert list(map(len, rows_of(scenes))) == widths


def test_shuffle_comes_before_limit_and_keeps_rows_with_their_labels():
    scenes = list(play(source_of(range(100)), Scenario(shuffle=True, limit=10)))
    origins = [row["base"] for row in rows_of(scenes)]
    assert max(origins) >= 10
    assert origins == [label for scene in scenes for label in scene.labels.values]
    assert [id_ for scene in scenes for id_ in scene.rows.ids] == list("0123456789")


def test_shuffle_leaves_times_in_place_and_delays_with_their_rows():
    source = source_of(range(5), times=[0, 100, 200, 300, 400], waits=range(5))
    (scene,) = play(source, Scenario(shuffle=True))
    assert scene.rows.times.tolist() == [0, 100, 200, 300, 400]
    assert (scene.labels.times - scene.rows.times).tolist() == scene.labels.values != [*range(5)]


def test_loop_goes_on_with_new_ids_and_carries_labels_over():
    assert order(source_of("ab"), loop=True, delay="1", limit=5) == "0 1 L0 2 L1 3 L2 4 L3 L4"


def test_loop_renames_own_ids_and_moves_own_times_on():
    scenes = islice(play(source_of("ab", ids=["p", "q"], times=[10, 15]), Scenario(), loop=True), 2)
    assert stamped(s.rows for s in scenes) == [("p", 10), ("q", 15), ("p#2", 20), ("q#2", 25)]


def test_a_loop_over_thousands_of_years_keeps_its_order():
    source = source_of("abc", times=[0, 0, 3e9])
    expected = " ".join(f"{i} {i + 1} L{i} L{i + 1} {i + 2} L{i + 2}" for i in range(0, 300, 3))
    assert order(source, loop=True, delay="1s", limit=300) == expected


def test_made_up_times_are_too_close_for_rows_to_expire():
    *_, last = play(open_data("synthetic-sea"), Scenario(delay="500"))
    assert last.labels.times[-1] < 1


@pytest.mark.parametrize(
    ("data", "scenario", "message"),
    [
        ({}, {"delay": "30s"}, "--rate or --time"),
        ({"times": [0], "waits": [1]}, {"delay": "5"}, "leave out --delay"),
        ({}, {"sudden_at": 3}, "need --base-features"),
    ],
)
def test_contradictions_are_refused_before_any_row_is_read(data, scenario, message):
    with pytest.raises(SettingsError, match=message):
        play(source_of([0], **data), Scenario(**scenario))


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        *[("delay", text) for text in ("-1", "1.5", "soon", "", "9" * 400)],
        ("availability", 1.1),
        ("availability", float("nan")),
        ("rate", 0),
        ("limit", 0),
        ("sudden_at", 0),
        ("initial_labels", -1),
    ],
)
def test_a_bad_setting_is_refused_by_its_flag(flag, value):
    with pytest.raises(SettingsError, match=f"--{flag.replace('_', '-')}"):
        Scenario(**{flag: value})


@pytest.mark.parametrize(("text", "seconds"), [("1.5s", 1.5), ("5 m", 300), ("2H", 7200)])
def test_a_delay_in_time_has_units(text, seconds):
    assert parse_delay(text) == (seconds, "seconds")


@pytest.mark.parametrize(
    ("labels", "shuffle", "warns"),
    [
        ([0] * 50 + [1] * 50, False, True),
        (([0] * 50 + [1] * 50) * 2, False, True),
        ([0] * 200, False, True),
        ([0] * 50 + [1] * 50, True, False),
        ([0] * 500 + [1] + [0] * 500, False, False),
        (([0] * 20 + [1] * 20) * 20, False, False),
    ],
    ids=["sorted", "two sorted parts", "one class", "shuffled", "rare class", "long spells"],
)
def test_only_data_sorted_by_class_draws_a_warning(labels, shuffle, warns, caplog):
    list(play(source_of(labels, step=30), Scenario(shuffle=shuffle)))
    assert ("sorted by class" in caplog.text) == warns


@pytest.mark.parametrize("limit", [None, 10, 60_000])
@pytest.mark.parametrize("make", [lambda: open_data("synthetic-sea"), lambda: source_of([0] * 20)])
def test_expected_rows_are_those_played(make, limit):
    scenario = Scenario(limit=limit)
    assert expected_rows(make(), scenario) == sum(len(s.rows) for s in play(make(), scenario))


def test_settings_and_the_csv_path_import_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,label\n1,x,0\n")
    script = """
import sys, latelearn_producers.settings
assert not {"numpy", "numba", "pyarrow"} & set(sys.modules)
from latelearn_producers.data import open_data
open_data("a.csv").whole()
assert not {"pandas", "scipy.io", "pooch", "pyarrow", "confluent_kafka"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
