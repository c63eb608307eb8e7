"""The entity store: it serves a stream's model, and any that runs beside it or takes its place."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Self

import msgspec
import numpy as np

from latelearn.entities import cells, counting, selection
from latelearn.entities import state as at
from latelearn.entities.histories import Histories, records_in
from latelearn.entities.program import Names, program_for
from latelearn.entities.selection import Evidence, Selection
from latelearn.entities.settings import are_in_rows, features_of
from latelearn.entities.state import EntityRows, new_scratch, new_stream
from latelearn.entities.values import EntityValues
from latelearn.errors import SettingsError, StateError
from latelearn.formats.features import Column, Features, plain_among
from latelearn.formats.hashes import class_text, code_of, value_token
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64, U64, Bools, State, copied, fill, prefixed, section
from latelearn.jit.pages import drained
from latelearn.jit.shortcut import Shortcut
from latelearn.join.queues.changes import Changes, opened
from latelearn.join.state import Plan, new_plan
from latelearn.join.steps import PREDICT, REPEAT

_log = logging.getLogger(__name__)
_SELECTION_PERIOD = 1024  # rows. Until then they double.
_LEAST_DELAYS = 8  # of a class, to say that it is known sooner
_CHANCE_ROWS = 2  # that may fill a window by accident
_STORED_MARKS = [cells.KEPT_FROM, cells.DROPPED]


class StoreHeader(msgspec.Struct, frozen=True):
    """The part of a stored store that is not arrays."""

    names: Names
    selections: list[Selection]
    selected_at: int = 0  # the rows that had come by the latest selection
    saved_from: int | None = None  # the generation of the first checkpoint that had its changes


class EntityStore:
    """`selections` has one for each model that is served, and results come in their order.

    The first alone decides what is counted, and is stored. A second one only reads.
    """

    def __init__(self, names: Names, most_entities: int) -> None:
        self.names, self.selections = names, list[Selection]()
        self.histories, self.stream = Histories(most_entities), new_stream()
        self.saved_from: int | None = None
        self._selected_at = self._warned_at = self._width = 0
        self._take_steps = Shortcut(counting.take_steps)

    @property
    def note_width(self) -> int:
        """Of what the join is to keep with each row."""
        return 1 + len(self.names.entities)

    @property
    def latest_time(self) -> float:
        return float(self.stream.totals[at.LATEST])

    def serve(self, selections: Sequence[Selection]) -> None:
        """From now on. The entities of earlier models are still counted, for a rollback to find."""
        self.selections, known = list(selections), self.names.entities
        wanted = [entity for each in selections for entity in each.entities]
        for entity in dict.fromkeys(wanted):
            if entity not in known:
                spare = [i for i, each in enumerate(known) if each not in wanted]
                place = len(known) if len(known) < cells.KINDS else spare[0]
                known[place : place + 1] = [entity]
        self._select(list)

    def counts_all_of(self, other: Selection) -> bool:
        """Whether a model with this selection would lack nothing, if it were served beside."""
        names, codes, own = self.names, self.stream.codes, self._program
        if not set(other.entities) <= set(names.entities):
            return False
        wanted = program_for(names, [other], codes)
        kinds = list(map(names.entities.index, other.entities))
        return bool(
            are_in_rows(other.windows) == names.in_rows
            and len(wanted.values) == len(other.values)
            and np.isin(wanted.windows, own.windows).all()
            and (wanted.distinct_for[kinds] <= own.distinct_for[kinds]).all()
        )

    def serve_beside(self, other: Selection | None) -> None:
        """A second model, or none any more. The first one's values stay just as they would be."""
        self.selections[1:] = [deepcopy(other)] if other else []
        self._plan_values()

    def run(
        self,
        features: Features,
        times: F64,
        plan: Plan,
        notes: U64,
        labels: Callable[[], list[Label]],
    ) -> list[EntityValues]:
        """Take the plan's rows and labels in order, and write the rows' notes.

        `labels` gives those that the plan's values may stand for.
        """
        return self._run(features, self._rows(features, times), plan, notes, labels)

    def take_rows(
        self, features: Features, times: F64, counts: Bools, only: U64 | None = None
    ) -> list[EntityValues]:
        """Rows with no join. `counts` says which are counted, perhaps `only` by some keys."""
        rows, notes = (
            self._rows(features, times),
            np.zeros((len(times), self.note_width), np.uint64),
        )
        if only is not None:
            self._run(features, rows, _arrivals(np.zeros_like(counts)), notes)
            rows.skipped[:] = ~np.isin(notes[:, 1:], only) @ (1 << np.arange(self.note_width - 1))
        return self._run(features, rows, _arrivals(counts), notes)

    def values_of(self, features: Features, times: F64 | None = None) -> list[EntityValues]:
        """As if each row were the next to come, by default at the latest time. Nothing changes."""
        size = len(features)
        when = np.full(size, self.latest_time) if times is None else times
        return self.take_rows(features, when, np.zeros(size, np.bool_))

    def header(self) -> StoreHeader:
        own = StoreHeader(self.names, self.selections[:1], self._selected_at, self.saved_from)
        return msgspec.convert(msgspec.to_builtins(own), StoreHeader)  # a deep copy

    def state(self) -> State:
        """All but the histories, which are saved as changes."""
        marks = self.histories.table.marks[_STORED_MARKS]
        return copied(self.stream._asdict()) | {"marks": marks}

    def save_changes(self, generation: int, oldest_kept: int) -> Iterator[State]:
        self.saved_from = generation if self.saved_from is None else self.saved_from
        return self.histories.save_changes(generation, oldest_kept)

    def copy(self) -> Self:
        return self.restored(self.header(), self.export(), {}, self.histories.most_entities)

    def export(self) -> State:
        """With all the histories, for a model file."""
        return self.state() | prefixed("histories", self.histories.records()._asdict())

    @classmethod
    def restored(
        cls, header: StoreHeader, state: State, changes: Changes, most_entities: int
    ) -> Self:
        store = cls(header.names, most_entities)
        store.follow(header, state, changes)
        return store

    def follow(self, header: StoreHeader, state: State, changes: Changes) -> None:
        """Become the store that saved these, from the changes since this one's. It empties them.

        A state from `export` needs none.
        """
        header = msgspec.convert(msgspec.to_builtins(header), StoreHeader)
        self.names, self.selections = header.names, header.selections
        self._selected_at, self.saved_from = header.selected_at, header.saved_from
        try:
            self._restore(state, changes)
        except (KeyError, ValueError, SettingsError) as error:
            raise StateError(f"the stored entities make no sense: {error}") from error

    def _restore(self, state: State, changes: Changes) -> None:
        marks = np.zeros(len(_STORED_MARKS), np.int64)
        fill(self.stream._asdict() | {"marks": marks}, state)
        totals = self.stream.totals
        if not (np.isfinite(totals).all() and -1 <= totals[at.QUICK_CLASS] <= cells.CLASSES):
            raise ValueError("the entity store's totals mean nothing")
        self.histories.drop_before(int(marks[0]))
        self.histories.table.marks[_STORED_MARKS] = marks
        if whole := section("histories", state):
            self.histories.put(records_in(whole))
            self.saved_from = None
        for generation in sorted(changes):
            for piece in drained(changes.pop(generation)):
                self.histories.put(records_in(opened(piece)), generation)
        self._plan_values()

    def _run(
        self,
        features: Features,
        rows: EntityRows,
        plan: Plan,
        notes: U64,
        labels: Callable[[], list[Label]] | None = None,
    ) -> list[EntityValues]:
        """Without `labels`, no further values are selected."""
        step = row = 0
        parts = [np.full((len(features), self._width, 3), np.nan)]
        widths = [[len(each.values) for each in self.selections]]
        while True:
            histories, stop = self.histories, self._next_selection() if labels else 2**62
            state = histories.table, self.stream, self._program, self._work
            step, row, why = self._take_steps(
                *state, rows, plan, notes, parts[-1], histories.room, (step, row, stop)
            )
            if why == counting.DONE:
                return self._by_selection(parts, widths)
            if why == counting.NO_ROOM:
                self._make_room()
            elif why == counting.NEW_NUMBER:
                self._admit_numbers(features, rows, row)
            elif labels and self._select(labels, is_due=True):
                parts.append(np.full((len(features), self._width, 3), np.nan))
                widths.append([len(each.values) for each in self.selections])

    def _plan_values(self) -> None:
        for value in (value for each in self.selections[:1] for value in each.values):
            self.names.admit(value, self.stream.codes)
        self._program = program_for(self.names, self.selections, self.stream.codes)
        self._work = new_scratch(self._program, len(self.names.numbers))
        self._width = sum(len(each.values) for each in self.selections)
        self.features = {name: i for i, name in enumerate(features_of(self.names.entities))}

    def _rows(self, features: Features, times: F64) -> EntityRows:
        token, target = features.derived(_keys_among, *self.features)
        target = target.copy()
        self._find_numbers(features, target)
        sparse = features.start, features.column, features.value
        return EntityRows(*sparse, times, token, target, np.zeros(len(times), np.int64))

    def _find_numbers(self, features: Features, target: I64) -> None:
        known = {name: i for i, name in enumerate(self.names.numbers)}
        other = counting.UNKNOWN if len(known) < cells.NUMBERS else -1
        for i in features.derived(plain_among):
            if not features.columns[i].is_date:
                target[i] = known.get(features.columns[i].name, other)

    def _admit_numbers(self, features: Features, rows: EntityRows, row: int) -> None:
        own, names = rows.column[rows.start[row] : rows.start[row + 1]], self.names
        new = [features.columns[i].name for i in own[rows.target[own] == counting.UNKNOWN]]
        is_first = not self.stream.totals[at.ROWS_SEEN]
        has_no_choice = is_first and len(new) <= cells.AMOUNTS
        names.admit_numbers(new, new if has_no_choice else [])
        self._find_numbers(features, rows.target)
        self._plan_values()

    def _by_selection(self, parts: list[F64], widths: list[list[int]]) -> list[EntityValues]:
        """Each row was written to one part. Later parts have more values for each selection."""
        results = []
        for i, chosen in enumerate(self.selections):
            *earlier, forms = (
                part[:, sum(own[:i]) : sum(own[: i + 1])]
                for part, own in zip(parts, widths, strict=True)
            )
            for part in earlier:
                np.copyto(forms[:, : part.shape[1]], part, where=~np.isnan(part))
            results.append(EntityValues(tuple(chosen.values), forms, self.names.in_rows))
        return results

    def _next_selection(self) -> int:
        return self._selected_at + min(max(1, self._selected_at), _SELECTION_PERIOD)

    def _select(self, labels: Callable[[], list[Label]], *, is_due: bool = False) -> bool:
        """Returns whether a model has got further values."""
        names, stream, before = self.names, self.stream, (self._width, self.names.amounts[:])
        rows, filled = int(stream.totals[at.ROWS_SEEN]), np.zeros(stream.filled.shape)
        if is_due:
            filled = (stream.filled - _CHANCE_ROWS) / (rows - self._selected_at)
            stream.filled[:], self._selected_at = 0, rows
            self._find_quick_class()
        ranked = []
        if rows >= at.SAMPLE_ROWS:
            scores = selection.amount_scores(stream.sample[:, : len(names.numbers)])
            ranked = [names.numbers[i] for i in np.argsort(-scores, kind="stable")]
            names.admit_numbers([], ranked[: np.count_nonzero(scores)])
        evidence = Evidence(
            numbers=names.numbers,
            ranked=ranked,
            amounts=names.amounts,
            classes=self._classes(labels()),
            has_even_delays=self._has_even_delays(),
            windows=names.default_windows,
            filled=dict(zip(names.entities, filled, strict=False)),
        )
        for each in self.selections:
            selection.extend(each, evidence)
        if not is_due or before != (sum(len(e.values) for e in self.selections), names.amounts):
            self._plan_values()
        return before[0] != self._width

    def _classes(self, labels: list[Label]) -> list[str] | None:
        if not self.names.has_classes:
            return None
        texts = {code_of(label): class_text(label) for label in labels}
        has_come = self.stream.labels[: cells.CLASSES, at.LABELS_NOW] > 0
        return [texts[code] for code in self.stream.codes[has_come].tolist() if code in texts]

    def _has_even_delays(self) -> bool:
        classes = np.count_nonzero(self.stream.labels[:, at.ARRIVALS] >= _LEAST_DELAYS)
        is_even = classes >= 2 and self.stream.totals[at.QUICK_CLASS] < 0
        return bool(is_even or not self.names.has_classes)

    def _find_quick_class(self) -> None:
        """One whose labels take under half as long as those of the commonest other."""
        stream = self.stream
        counts = stream.labels[:, at.ARRIVALS].clip(0, at.KEPT_DELAYS).astype(int)
        delays = {
            c: np.sort(stream.delays[c, : counts[c]]) for c in np.flatnonzero(counts).tolist()
        }
        medians = {c: own[len(own) // 2] for c, own in delays.items()}
        candidates = [c for c in delays if counts[c] >= _LEAST_DELAYS]
        stream.totals[at.QUICK_CLASS] = -1
        if not self.names.has_classes or not candidates:
            return
        quick = min(candidates, key=medians.__getitem__)
        slow = max(delays.keys() - {quick}, key=lambda c: stream.labels[c, at.ARRIVALS], default=-1)
        if medians[quick] < medians.get(slow, math.inf) / 2:
            places = (np.arange(at.QUANTILES) + 0.5) / at.QUANTILES * counts[quick]
            stream.totals[at.QUICK_CLASS] = quick
            stream.quantiles[:] = delays[quick][places.astype(int)]

    def _make_room(self) -> None:
        histories = self.histories
        before = histories.dropped
        histories.make_room()
        if histories.dropped > max(before, 2 * self._warned_at):
            self._warned_at = histories.dropped
            _log.warning(
                "the entity store is full, and has dropped the %s idlest entities so far: "
                "to keep more, raise --max-entities from %s",
                f"{histories.dropped:,}",
                f"{histories.most_entities:,}",
            )


def _keys_among(columns: Sequence[Column], *names: str) -> tuple[U64, I64]:
    """By column: its token and its name's place, or 0 and -1 unless it is a text of those names."""
    own = {name: i for i, name in enumerate(names)}
    token, target = np.zeros(len(columns), np.uint64), np.full(len(columns), -1)
    places = [i for i, (name, text, _) in enumerate(columns) if text and name in own]
    token[places] = [value_token(*columns[i][:2]) for i in places]
    target[places] = [own[columns[i].name] for i in places]
    return token, target


def _arrivals(counts: Bools) -> Plan:
    """A plan of rows alone, whose notes are in their order."""
    plan = new_plan(len(counts))
    plan.kind[:], plan.row[:] = PREDICT | REPEAT * ~counts, np.arange(len(counts))
    return plan
