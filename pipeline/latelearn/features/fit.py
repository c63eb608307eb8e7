"""Notices rows that do not fit the model, as when `amount` has become `AMOUNT` or a text.

Features may come and go, so neither is enough alone. A row does not fit if it has a feature that
the model does not know, and also lacks one that nearly every row had, or has none that is known.
Nor does it if the unknown name is a known one in another spelling.

Where rows are sparse, as a document's words are, unknown names are the rule. There a name counts
only if it is a usual feature's, in another spelling or with another kind of value.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from latelearn.features import roles
from latelearn.features.vocabulary import Vocabulary
from latelearn.jit.arrays import I32, I64

_log = logging.getLogger(__name__)
USUAL, UNKNOWN, MISSPELT = 1, 2, 4
_USUAL_SHARE = 0.99
# Rows are sparse if so many names have come just once, or if none is in this share of them.
_SINGLE_NAMES, _DENSE_SHARE = 3, 0.5
_MOST_WARNINGS = 8
_MOST_NAMED = 5
_NOT_SPELLING = re.compile(r"[\s_\-\ufeff]+")
Feature = tuple[str, roles.Kind]


class Fit:
    """What the model knew at the latest eviction."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.usual: set[Feature] = set()
        self._is_sparse = False
        self._usual_spellings: set[str] = set()
        self._known = Counter[Feature]()  # indices
        self._spellings = Counter[str]()
        self._warned: set[tuple[Feature, ...]] = set()

    def marks(self, name: str, kind: roles.Kind) -> int:
        if self._known[name, kind] or not self._known:
            return USUAL if (name, kind) in self.usual else 0
        if self._is_sparse:
            return UNKNOWN * (_spelling(name) in self._usual_spellings)
        is_name_known = any(self._known[name, each] for each in ("number", "text", "date"))
        return UNKNOWN | MISSPELT * (not is_name_known and self._spellings[_spelling(name)] > 0)

    def count(self, indices: I32 | I64, change: int) -> None:
        """These indices have become known, or with a `change` of -1 are about to be evicted."""
        for column in map(self._vocabulary.schema.columns.__getitem__, indices.tolist()):
            self._known[column.name, roles.kind_of(column)] += change
            self._spellings[_spelling(column.name)] += change
        if change < 0:
            self._known, self._spellings = +self._known, +self._spellings

    def find_usual(self) -> bool:
        """Returns whether anything has changed."""
        indices, columns = self._vocabulary.indices, self._vocabulary.schema.columns
        # A value gives exactly one of these, but for a text's length.
        is_whole = (indices.role <= roles.HOUR) & (indices.share > 0)
        names, group = np.unique(indices.name[is_whole], return_inverse=True)
        share, uses = (
            np.bincount(group, a[is_whole]) for a in (indices.share, indices.earlier_uses)
        )
        common, before = names[share >= _USUAL_SHARE], (self.usual, self._is_sparse)
        self._is_sparse = (
            bool((uses == 1).sum() >= _SINGLE_NAMES) or not (share >= _DENSE_SHARE).any()
        )
        shares = defaultdict[Feature, float](float)
        for index in np.flatnonzero(is_whole & np.isin(indices.name, common)).tolist():
            if (column := columns[index]).role != "length":
                shares[column.name, roles.kind_of(column)] += indices.share[index]
        self.usual = {feature for feature, share in shares.items() if share >= _USUAL_SHARE}
        self._usual_spellings = {_spelling(name) for name, _ in self.usual}
        return before != (self.usual, self._is_sparse)

    @property
    def may_warn(self) -> bool:
        return len(self._warned) < _MOST_WARNINGS

    def warn(self, row: Iterable[Feature]) -> None:
        present = set(row)
        unknown = sorted(each for each in present if self.marks(*each) & UNKNOWN)
        missing = sorted(self.usual - present)
        if (key := tuple(missing or unknown)) in self._warned:
            return
        self._warned.add(key)
        if not missing:
            spelt = {_spelling(name) for name, _ in unknown}
            absent = sorted(set(+self._known) - present)
            missing = [each for each in absent if _spelling(each[0]) in spelt] or absent
        _log.warning(
            "a row does not fit the model: it has %s, which the model does not know, and lacks %s. "
            "Answers may be poor until the producer is mended or the model has learnt anew",
            *map(_listed, (unknown, missing)),
        )


def _spelling(name: str) -> str:
    return _NOT_SPELLING.sub("", name).casefold()


def _listed(features: list[Feature]) -> str:
    more = f" and {len(features) - _MOST_NAMED:,} more" if len(features) > _MOST_NAMED else ""
    return ", ".join(f"the {kind} {name[:60]!r}" for name, kind in features[:_MOST_NAMED]) + more
