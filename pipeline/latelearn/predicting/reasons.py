"""Why a row got its answer: how much the answer changes when each feature is taken out.

It needs nothing of a model but predictions, and every model can predict with a feature absent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice

import msgspec
import numpy as np

from latelearn.entities.settings import parts_of
from latelearn.entities.values import EntityValues, Value
from latelearn.features.roles import Input, value_of
from latelearn.features.spelling import text_of
from latelearn.features.table import Encoded
from latelearn.formats.features import Features, Present
from latelearn.formats.hashes import FEATURE_SHIFT, feature_of
from latelearn.jit.arrays import F64, I64, Bools

MAX_TRIED = 128  # features of one row that are taken out singly
_GROUPS = 64  # in which those of a wider row are tried first
_MOST_QUOTED = 80  # characters of a value in a reason's text
_LEAST_PART = 0.1  # of a feature's effect, that a value of the entity store needs to be named


class Reason(msgspec.Struct, frozen=True):
    """A feature of a row, and what it did to the row's answer."""

    feature: str
    value: float | str | datetime | tuple[str, ...]
    # The positive class's probability with the feature, less that without it. In regression, the
    # same for the estimate.
    effect: float
    text: str  # for people, such as `card: 6 rows in 1h, usually 0.1`


# For some rows, the first of which is whole: the number whose changes are the effects.
Judge = Callable[[Encoded], F64]


def reasons_of(
    features: Features,
    values: EntityValues | None,
    rows: Encoded,
    columns: Sequence[Input],
    judge: Judge,
    n: int,
) -> Iterator[list[Reason]]:
    """`rows` are the features and their entities' values, as the model reads them."""
    for number, given in enumerate(features.to_dicts()):
        row, reasons = _Row(rows, number, columns, judge), []
        for name, effect in islice(row.effects().items(), n):
            value = _value_of(name, given)
            if values and (cause := row.cause(name, effect)):
                text = values.phrase(number, values.values.index(cause))
            else:
                text = _quoted(value)
            reasons.append(Reason(name, value, effect, f"{name}: {text}"))
        yield reasons


def mean_effects(rows: Encoded, columns: Sequence[Input], judge: Judge) -> dict[str, float]:
    """Each feature's mean absolute effect, the largest first."""
    totals, count = defaultdict[str, float](float), len(rows.start) - 1
    for number in range(count):
        for name, effect in _Row(rows, number, columns, judge).effects().items():
            totals[name] += abs(effect)
    return {name: totals[name] / count for name in sorted(totals, key=lambda n: -totals[n])}


def _value_of(name: str, row: Mapping[str, Present]) -> Present:
    """That of a pair of entities is both of theirs."""
    return row[name] if name in row else tuple(_quoted(row[part]) for part in parts_of(name))


def _quoted(value: Present) -> str:
    if isinstance(value, float | datetime):
        return text_of(value)
    text = value if isinstance(value, str) else ", ".join(value)
    return text if len(text) <= _MOST_QUOTED else f"{text[: _MOST_QUOTED - 1]}…"


class _Row:
    def __init__(self, rows: Encoded, row: int, columns: Sequence[Input], judge: Judge) -> None:
        entries, tokens = slice(*rows.start[row : row + 2]), slice(*rows.token_start[row : row + 2])
        self._index, self._value = rows.indices[entries], rows.value[entries]
        self._token, self._judge = rows.token[tokens], judge
        self._inputs = [columns[index] for index in self._index.tolist()]
        number: dict[str, int] = {}
        owners = [number.setdefault(each.name, len(number)) for each in self._inputs]
        self._names, self._owner = list(number), np.array(owners, np.int64)
        # The tokens of a feature that has no index are never taken out.
        by_hash = {feature_of(name): n for name, n in number.items()} if len(self._token) else {}
        hashes = (self._token >> np.uint64(FEATURE_SHIFT)).tolist()
        self._token_owner = np.array([by_hash.get(h, len(number)) for h in hashes], np.int64)

    def effects(self) -> dict[str, float]:
        """By feature, the weightiest first. Those of 0 are left out."""
        tried = every = np.arange(len(self._names))
        if len(tried) > MAX_TRIED:
            group = tried * _GROUPS // len(tried)
            sizes = np.abs(self._effects_of(group == np.arange(_GROUPS)[:, None]))
            tried = np.argsort(-sizes[group], kind="stable")[:MAX_TRIED]
        found = self._effects_of(tried[:, None] == every)
        order = np.argsort(-np.abs(found), kind="stable").tolist()
        return {self._names[tried[i]]: float(found[i]) for i in order if abs(found[i]) > 0}

    def cause(self, name: str, effect: float) -> Value | None:
        """The one of a feature's values from the entity store that does most towards its effect.

        They stand in for each other, so each is tried both missing from the rest and alone.
        """
        own = [i for i, each in enumerate(self._inputs) if each.name == name and value_of(each)]
        if not (own := own[:MAX_TRIED]):
            return None
        is_one = np.array(own)[:, None] == np.arange(len(self._inputs))
        others = ~is_one.any(axis=0)
        entries = np.vstack((np.ones_like(others), others, ~is_one, is_one | others))
        tokens = np.ones((len(entries), len(self._token)), np.bool_)
        support = self._support(entries, tokens)
        without, alone = support[2:].reshape(2, -1)
        parts = (support[0] - without + alone - support[1]) / (2 * effect)
        best = int(parts.argmax())
        return value_of(self._inputs[own[best]]) if parts[best] >= _LEAST_PART else None

    def _effects_of(self, absent: Bools) -> F64:
        """`absent` is by [trial, feature]."""
        present = np.ones((len(absent) + 1, len(self._names) + 1), np.bool_)
        present[1:, :-1] = ~absent
        support = self._support(present[:, self._owner], present[:, self._token_owner])
        effects: F64 = support[0] - support[1:]
        return effects

    def _support(self, has_entry: Bools, has_token: Bools) -> F64:
        (start, entries), (token_start, tokens) = _chosen(has_entry), _chosen(has_token)
        index, value, token = self._index[entries], self._value[entries], self._token[tokens]
        return self._judge(Encoded(start, index, value, token_start, token))


def _chosen(kept: Bools) -> tuple[I64, I64]:
    start = np.zeros(len(kept) + 1, np.int64)
    np.cumsum(kept.sum(axis=1), out=start[1:])
    return start, np.nonzero(kept)[1]
