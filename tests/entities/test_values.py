"""Every value, against a plain computation with pandas."""

import numpy as np
import pandas as pd
import pytest

from latelearn.entities.settings import length_of
from latelearn.entities.values import INPUT, PLAIN, STATISTICS, Value
from tests.entities.payments import DAY, HOUR, Player, frame_of, new_store, payments

ENTITIES, WINDOWS = ("card", "card+merchant", "merchant"), ("1h", "1d", "7d", "30d")
_COUNTS = ("count", "sum", "distinct", "label count")


class AsOf:
    """What was known when a row came. `stretch` moves the far end of every window."""

    def __init__(self, table, row, quick_delay=None):
        self.row, self.earlier, self.quick_delay = table.iloc[row], table[:row], quick_delay
        self.labelled = self.earlier[self.earlier.label_time < self.row.time]
        self._own = {}

    def own(self, entity):
        if entity not in self._own:
            parts = entity.split("+")
            rows = self.earlier[(self.earlier[parts] == self.row[parts]).all(axis=1)]
            self._own[entity] = (
                rows,
                rows[rows.label_time < self.row.time].sort_values("label_time"),
            )
        return self._own[entity]

    def value(self, value, stretch=1.0):
        entity, statistic, window, subject = value
        (rows, labels), row = self.own(entity), self.row
        start = row.time - stretch * length_of(window)
        recent, come = rows[rows.time > start], labels[labels.label_time > start].label
        match statistic:
            case "count":
                return len(recent) + 1
            case "sum":
                return recent[subject].sum() + np.nan_to_num(row[subject])
            case "mean":
                return recent[subject].mean()
            case "ratio":
                return row[subject] / recent[subject].mean()
            case "distinct":
                return min(32, len({*recent[subject], row[subject]}))
            case "label count":
                return len(come)
            case "rate":
                return self._rate(rows, come, start)
            case "mean label":
                return (come.sum() + 2 * self.labelled.label.mean()) / (len(come) + 2)
            case "typical label":
                usual = np.log1p(self.labelled.label).mean()
                return np.expm1((np.log1p(come).sum() + 2 * usual) / (len(come) + 2))
            case "age":
                return row.time - rows.time.min()
            case "gap":
                return row.time - rows.time.max()
            case "pace":
                gaps = np.log(pd.Series([*rows.time, row.time]).diff().dropna() + 1e-6)
                lately = gaps.ewm(alpha=0.5, adjust=False).mean()
                return np.exp(lately.iloc[-1]) if len(gaps) > 1 else np.nan
            case (
                "distance"
            ):  # its plain form is the number, once there is a level to set it against
                return row[subject] if rows[subject].notna().any() else np.nan
            case "last labels":
                latest = labels.label[::-1][:4]
                return (
                    np.average(latest, weights=[8, 4, 2, 1][: len(latest)])
                    if len(latest)
                    else np.nan
                )
            case "streak":
                if not len(labels) or labels.label.iloc[-1] == 0:
                    return np.nan
                others = labels.label_time[labels.label == 0]
                return row.time - (others.max() if len(others) else labels.label_time.min())

    def _rate(self, rows, come, start):
        count, all_count, positives = len(come), len(self.labelled), self.labelled.label.sum()
        if delay := self.quick_delay:
            count = max(come.sum(), (rows.time + delay).between(start, self.row.time).sum())
            age = self.row.time - self.earlier.time.min()
            all_count = max(positives, len(self.earlier) * (1 - delay / age))
        return (come.sum() + 2 * (positives + 0.5) / (all_count + 1)) / (count + 2)


def given(table, **names):
    return Player(new_store(ENTITIES, WINDOWS, **names), table).play()


def assert_exact(table, values, rows, quick_delay=None):
    for row in rows:
        known = AsOf(table, row, quick_delay)
        for value, own in zip(values.values, values.forms[row, :, PLAIN], strict=True):
            assert own == pytest.approx(known.value(value), rel=1e-5, nan_ok=True), (row, value)


def test_every_statistic_is_exact_while_entities_have_few_rows():
    table = payments(600, 300)
    numeric = table.assign(label=np.random.default_rng(1).lognormal(2, 1, len(table)))
    of_classes, of_numbers = given(table), given(numeric, has_classes=False)
    assert {v.statistic for v in (*of_classes.values, *of_numbers.values)} | {"waiting"} == set(
        STATISTICS
    )
    assert_exact(table, of_classes, range(300, 600, 25))
    assert_exact(numeric, of_numbers, range(310, 600, 50))


@pytest.mark.parametrize("slow", [20 * DAY, np.nan], ids=["slow negatives", "only positives"])
def test_a_rate_allows_for_the_labels_that_are_still_out(slow):
    table = payments(600, 300, delays=(slow, DAY))
    assert_exact(table, given(table), range(520, 600, 16), quick_delay=DAY)
    busy = payments(6000, 3, delays=(slow, DAY))
    rates = frame_of(given(busy))[2000:]
    assert rates["card: rate of 1 in 7d"].mean() == pytest.approx(0.2, abs=0.02)


def test_a_busy_entity_is_miscounted_only_near_the_far_end_of_a_window():
    table = payments(8000, 8)
    values, errors = given(table), []
    for row in range(4000, 8000, 500):
        known = AsOf(table, row)
        for value, own in zip(values.values, values.forms[row, :, PLAIN], strict=True):
            exact = known.value(value)
            if value.window == "all" or value.statistic == "distinct":
                assert own == pytest.approx(exact, rel=1e-4, nan_ok=True), value
            elif value.statistic in _COUNTS:
                least, most = known.value(value, 0.75), known.value(value, 1.25)
                assert least * (1 - 1e-5) <= own <= most * (1 + 1e-5), value
            elif not np.isnan(exact):
                assert own == pytest.approx(exact, rel=0.35), value
            errors.append(abs(own / exact - 1) if exact else 0)
    assert np.nanmean(errors) < 0.01


def test_a_burst_is_counted_exactly_on_a_card_with_a_long_history():
    table = payments(400, 1, days=400)
    burst = table[-6:].assign(time=table.time.max() + DAY + 20 * np.arange(6), label_time=np.nan)
    values = given(pd.concat([table, burst], ignore_index=True))
    assert frame_of(values)["card: count in 1h"][-6:].tolist() == [1, 2, 3, 4, 5, 6]
    assert values.phrase(405, values.values.index(Value("card", "count", "1h"))) == (
        "6 rows in 1h, usually 0.042"
    )


def test_a_distance_is_from_the_entitys_mean_in_its_own_spread():
    table = payments(60, 1)
    values = given(table.assign(km=np.where(table.index == 59, 1e6, table.km)))
    levels, inputs = (frame_of(values, form)["card: distance of km"] for form in (2, INPUT))
    assert levels[1:].to_numpy() == pytest.approx(table.km.expanding().mean()[:-1], rel=0.05)
    spread = np.exp(np.log(abs(table.km - levels)[:59]).mean())
    assert inputs[59] == pytest.approx(np.arcsinh(1e6 / spread / 4), abs=0.2)


def test_windows_in_rows_ignore_the_times():
    table = payments(300, 20)
    values = frame_of(Player(new_store(("card",), ("50",), in_rows=True), table).play())
    counts = pd.get_dummies(table.card).rolling(50, min_periods=1).sum()
    exact = [counts.at[row, card] for row, card in enumerate(table.card)]
    assert values["card: count in 50"].tolist() == exact


def test_a_rows_values_do_not_depend_on_its_label_or_on_later_rows():
    table = payments(500, 10, delays=(0.0, 0.0))
    other = table.assign(label=np.where(table.index >= 400, 1 - table.label, table.label))
    other.loc[401:, "amount"] *= 10
    np.testing.assert_array_equal(given(table).forms[:401], given(other).forms[:401])


@pytest.mark.parametrize("years", [-30, 30])
def test_a_row_with_a_stray_time_spoils_no_window(years):
    table = payments(300, 1, days=10)
    player = Player(new_store(("card",), ("1h", "1d")), table.drop(index=200))
    expected = frame_of(player.play())[-50:]
    player = Player(new_store(("card",), ("1h", "1d")), table)
    player.table = table.assign(time=table.time + (table.index == 200) * years * 365 * DAY)
    found = frame_of(player.play())[-50:]
    assert found["card: count in 1h"].tolist() == expected["card: count in 1h"].tolist()
    assert found["card: count in 1d"].to_numpy() == pytest.approx(
        expected["card: count in 1d"], abs=5
    )


def test_a_late_row_is_counted_at_its_own_time():
    table = payments(4, 1).assign(time=1.7e9 + HOUR * np.array([0, 5, 0.5, 5.2]), label_time=np.nan)
    player = Player(new_store(("card",), ("1h",)), table)
    player.order = np.arange(4)
    assert frame_of(player.play())["card: count in 1h"].tolist() == [1, 1, 2, 2]
