"""The system in use beside the model on a live stream: since the start, and in the recent window.

Its value waits with the row as two numbers, and both are scored when the row is.
"""

import logging
from collections.abc import Sequence

import msgspec
import numpy as np

from latelearn.features.table import Table
from latelearn.formats.batches import Baseline
from latelearn.formats.hashes import code_of
from latelearn.formats.labels import Label
from latelearn.formats.values.rules import feature_of
from latelearn.jit.arrays import F64, I64, State, copied, fill, prefixed, section
from latelearn.join.steps import RESCORE, SCORE, Steps
from latelearn.metrics.scores.baseline import Answered, Read, Values, finite, judged_both
from latelearn.metrics.scores.tally import Tally
from latelearn.models.spec import ModelSpec
from latelearn.predicting.positive import NamedClass

_log = logging.getLogger(__name__)
_NUMBER, _TEXT = 1.0, 2.0  # a stored value's kind; 0 for none
_BLOCKS = 5  # of the recent window. Group 0 of a tally has all rows.
_OVERALL, _RECENT = np.zeros(1, np.int64), 1 + np.arange(_BLOCKS)
_SCORED, _MISSING, _UNUSABLE = range(3)
_NO_CLASS = -2.0
_PATIENCE = 100  # texts that name no class, before a warning


class Beside(msgspec.Struct, frozen=True):
    """Scores on the same rows, by the fields of `Summary`."""

    model: dict[str, float] = {}
    baseline: dict[str, float] = {}


class BaselineReport(msgspec.Struct, frozen=True, kw_only=True):
    scored: int
    missing: int  # scored rows that had no value, since the first that had one
    unusable: int  # whose value was a text that names no class; it counts as wrong
    overall: Beside
    recent: Beside


def packed(baselines: Sequence[Baseline]) -> F64:
    """By [row, (its kind, a number or a text's code)]."""
    codes = {text: code_of(text) for text in set(baselines) if isinstance(text, str)}
    kinds = [0.0 if value is None else _TEXT if value in codes else _NUMBER for value in baselines]
    values = [codes[value] if isinstance(value, str) else value or 0.0 for value in baselines]
    return np.column_stack((kinds, values))


class LiveBaseline:
    """Until a positive class has been named, each of the first two is tallied as if it were."""

    def __init__(self, spec: ModelSpec) -> None:
        self._named, self._has_classes = NamedClass(spec.positive), spec.task == "classification"
        self._tallies: dict[int, tuple[Tally, Tally]] = {}  # by positive class
        self._values, self._counts = Values(), np.zeros(3, np.int64)
        self._starts = np.zeros(_BLOCKS, np.int64)
        self._report: tuple[int, BaselineReport] | None = None

    def run(
        self,
        steps: Steps,
        table: Table,
        stored: F64,
        numbers: I64,
        starts: I64,
        classes: list[Label],
    ) -> None:
        """After the scores, which have given each row its number, and the window its `starts`."""
        steps = steps.take((steps.kind & SCORE > 0) & ~np.isnan(table.answer[steps.row, 0]))
        is_first, has_value = steps.kind & RESCORE == 0, stored[steps.row, 0] > 0
        if not self._has_classes:
            has_value &= stored[steps.row, 0] == _NUMBER
        has_begun = np.maximum.accumulate(has_value) | bool(self._tallies)
        if not has_begun.any():
            return
        self._counts[_MISSING] += np.count_nonzero(is_first & has_begun & ~has_value)
        self._prepare(starts, classes)
        steps, is_first = steps.take(has_value), is_first[has_value]
        read = self._read(stored[steps.row], classes)
        self._note(Read(read.numbers[is_first], read.classes[is_first]))
        # A correction is two entries: the former label taken back, and then the new one.
        labels = np.column_stack((np.where(is_first, np.nan, steps.replaces), steps.target))
        which, is_new = np.nonzero(~np.isnan(labels))
        rows, signs = steps.row[which], 2 * is_new - 1
        self._counts[_SCORED] += signs.sum()
        read, blocks = Read(read.numbers[which], read.classes[which]), self._blocks(numbers[rows])
        for positive, tallies in self._tallies.items():
            chances = np.zeros(len(rows))
            if self._has_classes:
                chances[:] = table.probabilities[rows, positive]
            answered = Answered(labels[which, is_new], table.answer[rows, 0], chances, ())
            both = judged_both(answered, read, positive if self._has_classes else None)
            for tally, judged in zip(tallies, both, strict=True):
                tally.add(0 * blocks, judged, signs * steps.weight[which])
                tally.add(blocks, judged, signs * steps.weight[which] * (blocks > 0))

    def switch(self, spec: ModelSpec, renumbered: I64) -> None:
        """Another model takes over, whose class `renumbered[c]` is the old one's c."""
        self._named, self._report = NamedClass(spec.positive), None
        if self._has_classes:
            known = {c: own for c, own in self._tallies.items() if c < len(renumbered)}
            self._tallies = {int(renumbered[c]): own for c, own in known.items()}

    def report(self, classes: list[Label], positive: int) -> BaselineReport | None:
        """None until a row that has a value has been scored."""
        if self._tallies and not (self._report and self._report[0] == positive):
            scored, missing, unusable = self._counts.tolist()
            overall, recent = (self._beside(g, classes, positive) for g in (_OVERALL, _RECENT))
            counts = {"scored": scored, "missing": missing, "unusable": unusable}
            self._report = positive, BaselineReport(overall=overall, recent=recent, **counts)
        return self._report[1] if self._report else None

    def state(self) -> State:
        state = copied(self._arrays()) if self._tallies else {}
        for positive, tallies in self._tallies.items():
            for name, tally in zip(("model", "baseline"), tallies, strict=True):
                state |= prefixed(f"{name}.{positive}", tally.state())
        return state

    def restore(self, state: State) -> None:
        if state:
            fill(self._arrays(), state)
        for positive in sorted({int(name.partition(".")[0]) for name in section("model", state)}):
            self._tallies[positive] = tallies = _new_tallies()
            for name, tally in zip(("model", "baseline"), tallies, strict=True):
                tally.restore(section(f"{name}.{positive}", state))

    def _arrays(self) -> State:
        return {"values": self._values.counts, "counts": self._counts, "starts": self._starts}

    def _prepare(self, starts: I64, classes: list[Label]) -> None:
        named = self._named.among(classes) if self._has_classes else 0
        wanted = [named] if named >= 0 else [0, 1]
        self._tallies = {c: self._tallies.get(c) or _new_tallies() for c in wanted}
        for tallies in self._tallies.values():
            for tally in tallies:
                tally.clear(_RECENT[starts != self._starts])
        self._starts[:], self._report = starts, None

    def _blocks(self, numbers: I64) -> I64:
        """0 for a row that has left the window."""
        order = np.argsort(self._starts)
        return np.append(0, _RECENT[order])[self._starts[order].searchsorted(numbers, "right")]

    def _read(self, stored: F64, classes: list[Label]) -> Read:
        """While one class alone has come, any other text is taken to name the second."""
        is_text, values = stored[:, 0] == _TEXT, stored[:, 1]
        meanings = [feature_of("class", label) for label in classes]
        number_of = {code_of(m) if isinstance(m, str) else m: c for c, m in enumerate(meanings)}
        found = np.array([*map(number_of.get, values.tolist())], np.float64)
        found[is_text & np.isnan(found)] = 1 if len(classes) < 2 else _NO_CLASS
        return Read(np.where(is_text, np.nan, values), found)

    def _note(self, read: Read) -> None:
        self._values.add(read)
        before = self._counts[_UNUSABLE]
        self._counts[_UNUSABLE] += np.count_nonzero(read.classes == _NO_CLASS)
        if before < _PATIENCE <= self._counts[_UNUSABLE]:
            _log.warning("the baseline gives texts that are none of the labels, and so are wrong")

    def _beside(self, groups: I64, classes: list[Label], positive: int) -> Beside:
        model, baseline = self._tallies.get(positive) or next(iter(self._tallies.values()))
        totals = model.totals(groups), baseline.totals(groups)
        known = classes if self._has_classes else None
        return Beside(*map(finite, self._values.scores(*totals, known, positive in self._tallies)))


def _new_tallies() -> tuple[Tally, Tally]:
    return Tally(1 + _BLOCKS), Tally(1 + _BLOCKS)
