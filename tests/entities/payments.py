"""Made-up payments, and a way to put them through a store with no join or model."""

import numpy as np
import pandas as pd

from latelearn.entities.program import Names
from latelearn.entities.selection import Selection
from latelearn.entities.store import EntityStore
from latelearn.formats.features import Features
from latelearn.formats.hashes import code_of
from latelearn.join.state import Plan
from latelearn.join.steps import ARRIVE, RECEIVED

HOUR, DAY = 3600.0, 86_400.0


def payments(rows, cards, days=40, seed=0, delays=(2 * HOUR, 2 * HOUR)):
    """`delays` are those of the labels 0 and 1. A tenth of the rows have no amount."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "time": 1.7e9 + np.sort(rng.uniform(0, days * DAY, rows)),
            "card": [f"c{n}" for n in rng.integers(cards, size=rows)],
            "merchant": [f"m{n}" for n in rng.integers(max(3, cards // 2), size=rows)],
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(3, 1, rows).round(2)),
            "km": rng.uniform(1, 9, rows),
            "label": (rng.random(rows) < 0.2).astype(int),
        }
    )
    table.loc[0, "amount"] = 20.0
    return table.assign(label_time=table.time + np.array(delays)[table.label])


def new_store(entities=("card", "merchant"), windows=(), most=10**6, **names):
    store = EntityStore(Names(**{"in_rows": False, "has_classes": True} | names), most)
    store.serve([Selection(entities, windows)])
    return store


def features_of(table):
    return Features.from_dicts(
        table.drop(columns=["time", "label", "label_time"]).to_dict("records")
    )


class Player:
    """Keeps the rows' notes, as the join would."""

    def __init__(self, store, table):
        self.store, self.table = store, table
        self.notes = np.zeros((len(table), store.note_width), np.uint64)
        self.order = np.argsort(np.r_[table.time, table.label_time.dropna()], kind="stable")
        self.rows = np.r_[np.arange(len(table)), np.flatnonzero(table.label_time.notna())]

    def play(self, first=0, stop=None):
        """Those events. Returns the first model's values."""
        table, events = self.table, self.order[first:stop]
        row, is_row = self.rows[events], events < len(table)
        kind = np.where(is_row, ARRIVE, RECEIVED).astype(np.uint16)
        delay = (table.label_time - table.time).to_numpy()[row]
        value = self._values(table.label.to_numpy()[row].tolist())
        plan = Plan(kind, row, value, np.full(len(row), np.nan), delay, delay)
        return self._run(table.iloc[row[is_row]], plan)[0]

    def correct(self, row, label, former):
        """A label of None withdraws."""
        value = np.array([-np.inf]) if label is None else self._values([label])
        kind, nothing = np.array([RECEIVED], np.uint16), np.array([np.nan])
        self._run(
            self.table[:0],
            Plan(kind, np.array([row]), value, self._values([former]), nothing, nothing),
        )

    def _values(self, labels):
        return np.array(
            list(map(code_of, labels)) if self.store.names.has_classes else labels, float
        )

    def _run(self, rows, plan):
        labels = self.table.label.unique().tolist
        return self.store.run(
            features_of(rows), rows.time.to_numpy(copy=True), plan, self.notes, labels
        )


def frame_of(values, form=1):
    """With columns such as `card: rows in 1h`."""
    names = [f"{value.entity}: {value.name}" for value in values.values]
    return pd.DataFrame(values.forms[:, :, form], columns=names)
