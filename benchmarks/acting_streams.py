"""Made-up payments for the benchmark of acting on predictions, each with its true label."""

from typing import Any

import numpy as np
import pyarrow as pa

from latelearn_producers.payments import payments

DAY = 86_400.0
_BEGINNING = 1_704_067_200.0
_FEATURES, _KINDS = 8, 3


def attacks(seed: int, rows: int = 30_000, *, delay: float = 3 * DAY) -> Any:
    """A thousand payments a day. One in 70 is a fraud, and its chargeback takes about `delay`.

    Each of three kinds of fraud has its own place among the features, and comes in waves. The
    third begins halfway through, when the first stops.
    """
    random, days = np.random.default_rng(seed), np.arange(rows) / 1000
    waves = 1 + np.sin(2 * np.pi * (days[:, None] / [7, 11, 13] + random.random(_KINDS)))
    waves[rows // 2 :, 0] = waves[: rows // 2, 2] = 0
    kinds = (random.random((rows, 1)) > np.cumsum(0.007 * waves, axis=1)).sum(axis=1)
    places = random.normal(size=(_KINDS + 1, _FEATURES))
    places *= np.append(np.full(_KINDS, 4.2), 0)[:, None] / np.linalg.norm(places, axis=1)[:, None]
    values, is_fraud = random.normal(size=(rows, _FEATURES)) + places[kinds], kinds < _KINDS
    columns = {f"x{number}": column for number, column in enumerate(values.T)}
    times, delays = _BEGINNING + days * DAY, delay * random.gamma(4, 0.25, rows).clip(max=3)
    columns |= {"amount": random.lognormal(3.5, 1.3, rows).round(2), "time": times}
    return pa.table(columns | {"label": 1 * is_fraud, "label_time": times + delays})


def cards(seed: int, rows: int = 120_000) -> Any:
    """`synthetic-payments`: bursts on stolen cards, and attacks on a few merchants for weeks."""
    whole = payments(seed, rows).whole()
    assert whole.times is not None
    assert whole.waits is not None
    table = pa.Table.from_pylist(whole.features.to_dicts())
    labels, waits = [label or 0 for label in whole.labels], np.nan_to_num(whole.waits, nan=30 * DAY)
    for name, column in (
        ("time", whole.times),
        ("label", labels),
        ("label_time", whole.times + waits),
    ):
        table = table.append_column(name, pa.array(column))
    return table


def positives_only(table: Any) -> Any:
    is_clean = table["label"].to_numpy() == 0
    for name in ("label", "label_time"):
        column = pa.array(table[name].to_numpy(), mask=is_clean)
        table = table.set_column(table.column_names.index(name), name, column)
    return table
