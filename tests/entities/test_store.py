from copy import deepcopy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from latelearn.entities.histories import CELLS_AN_ENTITY
from latelearn.entities.merging import absorb
from latelearn.entities.selection import Selection
from latelearn.entities.settings import checked_entities, checked_windows
from latelearn.entities.store import EntityStore
from latelearn.errors import SettingsError, StateError
from tests.entities.payments import DAY, Player, features_of, frame_of, new_store, payments


def assert_same(store, other):
    assert store.header() == other.header()
    np.testing.assert_equal(store.export(), other.export())


def asked(store, table):
    return frame_of(store.values_of(features_of(table))[0])


def played(store, table):
    Player(store, table).play()
    return store


@pytest.mark.parametrize("most", [10**6, 150])
def test_values_do_not_depend_on_batches_or_on_restarts_from_changes(most):
    table = payments(3000, 200, delays=(5 * DAY, DAY))
    whole = Player(new_store(most=most), table)
    expected = frame_of(whole.play(), 0)
    player, standby = Player(new_store(most=most), table), new_store(most=most)
    cuts, parts, changes = (
        [0, *np.sort(np.random.default_rng(0).integers(6000, size=12)), None],
        [],
        {},
    )
    for generation, (first, stop) in enumerate(pairwise(cuts), 1):
        parts.append(frame_of(player.play(first, stop), 0))
        store = player.store
        changes[generation] = [*store.histories.save_changes(generation, 1)]
        standby.follow(store.header(), store.state(), {generation: changes[generation][:]})
        player.store = EntityStore(store.header().names, most)
        player.store.follow(store.header(), store.state(), deepcopy(changes))
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), expected, check_exact=True)
    assert_same(player.store, whole.store)
    assert_same(standby, whole.store)


def test_a_checkpoint_holds_only_the_entities_that_changed():
    player = Player(new_store(("card",)), payments(2000, 500))
    player.play(0, 3990)
    player.store.histories.save_changes(1, 1)
    player.play(3990, 3993)
    assert 1 <= len(next(player.store.histories.save_changes(2, 1))["key"]) <= 3


def test_asking_changes_nothing():
    table = payments(300, 20)
    store = played(new_store(), table)
    asked(store, table.assign(card="new"))
    assert_same(store, played(new_store(), table))


def test_past_the_limit_the_idlest_are_dropped_and_the_user_is_told(caplog):
    table = payments(3000, 1).assign(card=[f"c{n}" if n % 10 else "busy" for n in range(3000)])
    store = played(new_store(("card",), ("all",), most=500), table)
    assert len(store.histories) <= 501
    assert store.histories.dropped == 2701 - len(store.histories)
    assert asked(store, table.loc[[0, 1, 2999]])["card: count"].tolist() == [301, 1, 2]
    assert "--max-entities" in caplog.text


def test_long_histories_count_against_the_limit_too():
    store = played(new_store(("card",), most=100), payments(5000, 90))
    assert store.histories.dropped
    assert len(store.histories.records().tag) <= CELLS_AN_ENTITY * 100 + 10


def test_an_entity_with_one_row_takes_under_250_bytes():
    table = payments(20_000, 2).assign(card=[f"c{n}" for n in range(20_000)])
    assert played(new_store(), table).histories.bytes_used / 20_000 < 250


@pytest.mark.parametrize("has_classes", [True, False])
def test_corrections_and_withdrawals_leave_what_the_right_labels_would_have(has_classes):
    table = payments(400, 4)
    player = Player(new_store(windows=("all",), has_classes=has_classes), table)
    player.play()
    right = table.copy()
    for row in [*range(0, 380, 7), 399]:
        label = 1 - int(table.label[row]) if row % 2 else None
        player.correct(row, label, int(table.label[row]))
        right.loc[row, "label_time" if label is None else "label"] = (
            np.nan if label is None else label
        )
    expected = asked(
        played(new_store(windows=("all",), has_classes=has_classes), right), table[-20:]
    )
    found = asked(player.store, table[-20:])
    names = [name for name in expected if "streak" not in name and "last labels" not in name]
    pd.testing.assert_frame_equal(found[names], expected[names], rtol=1e-5)


def test_two_models_each_get_what_they_would_alone():
    table, both = payments(1500, 300), new_store()
    both.serve([Selection(("card",), ()), Selection(("card+merchant", "merchant"), ("2h",))])
    alone = played(new_store(("card",)), table)
    pd.testing.assert_frame_equal(asked(played(both, table), table[:9]), asked(alone, table[:9]))
    second = both.values_of(features_of(table[:1]))[1]
    assert {value.entity for value in second.values} == {"card+merchant", "merchant"}


def test_stores_of_two_partitions_become_that_of_the_whole_stream():
    table, windows = payments(600, 200), ("7d", "all")
    store = played(new_store(windows=windows), table[::2].reset_index(drop=True))
    other = new_store(("merchant", "card"), windows)
    other.names.admit_numbers(["km", "amount"], ["km", "amount"])  # so that its indices differ
    absorb(store, played(other, table[1::2].reset_index(drop=True)), ("card", "merchant"))
    last = table[-20:].assign(time=table.time.max())
    found, expected = (
        frame_of(each.values_of(features_of(last), last.time.to_numpy(copy=True))[0])
        for each in (store, played(new_store(windows=windows), table))
    )
    names = [n for n in expected if "card" in n[:4] and "pace" not in n and "distance" not in n]
    pd.testing.assert_frame_equal(found[names], expected[names], rtol=1e-5)


@pytest.mark.parametrize(
    ("days", "expected"), [(0.002, {"1s", "1m", "1h"}), (4000, {"1d", "7d", "30d", "1y"})]
)
def test_the_default_windows_follow_the_pace_of_the_stream(days, expected):
    values = Player(new_store(("card",)), payments(4000, 100, days)).play().values
    assert {v.window for v in values if v.statistic == "count"} == expected


def test_of_many_numbers_those_most_like_amounts_are_summed():
    table = payments(300, 5)
    rows = table.assign(hour=table.index % 24, online=table.index % 2, latitude=table.km / 99 + 50)
    store = played(new_store(), rows)
    assert store.names.amounts[0] == "amount"
    assert store.names.amounts[1] in ("km", "hour")


def test_damaged_histories_are_refused():
    store = played(new_store(), payments(50, 5))
    for name, change in ("size", lambda a: a + 1), ("tag", lambda a: a + 200):
        state = store.export()
        state[f"histories.{name}"] = change(state[f"histories.{name}"])
        with pytest.raises(StateError, match="histories"):
            EntityStore.restored(store.header(), state, {}, 100)


def test_names_are_put_in_order():
    assert checked_entities(["merchant + card", "card"]) == ("card", "card+merchant")
    assert checked_windows(["7D", "90s", "all", "1w"]) == ("90s", "1w", "all")


@pytest.mark.parametrize("windows", [["1 hour"], ["0s"], ["1h", "100"], [""], ["none", "1h"]])
def test_windows_that_mean_nothing_are_refused(windows):
    with pytest.raises(SettingsError, match="--windows"):
        checked_windows(windows)
