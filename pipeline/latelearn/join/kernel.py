"""The join's rules, compiled: merged rows and labels in, steps for the model out."""

from typing import NamedTuple

from latelearn.core.arrays import F64, I32, I64, U64, Bools
from latelearn.core.compiled import inlined, inner, kernel
from latelearn.join.queue import LIVE, Ledger, append, find, oldest, strike
from latelearn.models.contract import ARRIVE, LEARN, Steps

# The counters, then the join's other running totals.
COUNTERS = (
    "rows_expired_by_age",
    "rows_expired_by_count",
    "rows_replaced",
    "labels_early",
    "labels_repeated",
    "labels_orphaned",
)
BY_AGE, BY_COUNT, REPLACED, EARLY, REPEATED, ORPHANED, CLASSES, VALUES, STEPS = range(9)
TOTALS = STEPS + 1
_LEARNT, _EXPIRED = 0, 1  # how a finished row ended


class Events(NamedTuple):
    is_label: Bools  # the merged order
    row_key: U64
    row_time: F64
    label_key: U64
    label_time: F64
    label_code: I32  # -1 for one that was refused
    label_scored: Bools


class Rules(NamedTuple):
    max_age: float
    max_waiting: int
    max_values: int
    remembered: int
    expiry_code: int  # -1: rows expire unlabelled


class Books(NamedTuple):
    waiting: Ledger  # rows without a label
    early: Ledger  # labels without a row; the note is (code, scored)
    finished: Ledger  # the note is how the row ended
    row_start: I64  # of the waiting rows' values
    class_of_code: I32  # -1 until a label with that code is learnt
    totals: I64
    clock: F64  # the latest time seen


class Plan(NamedTuple):
    steps: Steps
    scored: Bools  # by step, for LEARN
    delay: F64  # seconds from row to label, likewise


@kernel
def join(books: Books, rules: Rules, events: Events, plan: Plan) -> int:
    """Fill `plan` and return its length. The rows must be staged, and room reserved."""
    books.totals[STEPS] = rows = labels = 0
    for is_label in events.is_label:
        if is_label and events.label_code[labels] < 0:
            labels += 1
            continue
        time = events.label_time[labels] if is_label else events.row_time[rows]
        books.clock[0] = max(books.clock[0], time)
        _expire(books, rules, plan)
        if is_label:
            _take_label(books, rules, events, labels, plan)
            labels += 1
        else:
            _take_row(books, rules, events, rows, plan)
            rows += 1
        _expire(books, rules, plan)
    steps: int = books.totals[STEPS]
    return steps


@inlined
def _take_row(books: Books, rules: Rules, events: Events, i: int, plan: Plan) -> None:
    high, low = events.row_key[i, 0], events.row_key[i, 1]
    former = find(books.waiting, high, low)
    if former >= 0:
        _release(books, former)
        books.totals[REPLACED] += 1
    row = append(books.waiting, high, low, events.row_time[i], 0, 0)
    books.totals[VALUES] += books.row_start[row + 1] - books.row_start[row]
    _add_step(books, plan, ARRIVE, row, -1, False, 0.0)
    label = find(books.early, high, low)
    if label >= 0:
        strike(books.early, label)
        books.totals[EARLY] += 1
        _learn(books, plan, row, books.early.note[label, 0], books.early.note[label, 1] != 0, 0.0)
        _finish(books, rules, row, _LEARNT)


@inlined
def _take_label(books: Books, rules: Rules, events: Events, i: int, plan: Plan) -> None:
    high, low, time = events.label_key[i, 0], events.label_key[i, 1], events.label_time[i]
    code, scored = events.label_code[i], events.label_scored[i]
    row = find(books.waiting, high, low)
    if row >= 0:
        _learn(books, plan, row, code, scored, max(0.0, time - books.waiting.time[row]))
        _finish(books, rules, row, _LEARNT)
        return
    row = find(books.finished, high, low)
    if row >= 0:
        books.totals[REPEATED if books.finished.note[row, 0] == _LEARNT else ORPHANED] += 1
    elif find(books.early, high, low) >= 0:
        books.totals[REPEATED] += 1
    else:
        append(books.early, high, low, time, code, 1 if scored else 0)


@inlined
def _expire(books: Books, rules: Rules, plan: Plan) -> None:
    waiting, early, deadline = books.waiting, books.early, books.clock[0] - rules.max_age
    while waiting.marks[LIVE] > 0:
        row, live = oldest(waiting), waiting.marks[LIVE]
        values = books.totals[VALUES] + live * books.totals[CLASSES]
        if waiting.time[row] < deadline:
            books.totals[BY_AGE] += 1
        elif live > rules.max_waiting or values > rules.max_values:
            books.totals[BY_COUNT] += 1
        else:
            break
        if rules.expiry_code >= 0:
            _learn(books, plan, row, rules.expiry_code, True, books.clock[0] - waiting.time[row])
        _finish(books, rules, row, _EXPIRED)
    while early.marks[LIVE] > 0:
        label = oldest(early)
        if early.time[label] >= deadline and early.marks[LIVE] <= rules.max_waiting:
            break
        strike(early, label)
        books.totals[ORPHANED] += 1


@inlined
def _learn(books: Books, plan: Plan, row: int, code: int, scored: bool, delay: float) -> None:
    if books.class_of_code[code] < 0:
        books.class_of_code[code] = books.totals[CLASSES]
        books.totals[CLASSES] += 1
    _add_step(books, plan, LEARN, row, books.class_of_code[code], scored, delay)


@inner
def _finish(books: Books, rules: Rules, row: int, ending: int) -> None:
    _release(books, row)
    finished, high, low = books.finished, books.waiting.key[row, 0], books.waiting.key[row, 1]
    former = find(finished, high, low)
    if former >= 0:
        strike(finished, former)
    append(finished, high, low, 0.0, ending, 0)
    if finished.marks[LIVE] > rules.remembered:
        strike(finished, oldest(finished))


@inlined
def _release(books: Books, row: int) -> None:
    strike(books.waiting, row)
    books.totals[VALUES] -= books.row_start[row + 1] - books.row_start[row]


@inlined
def _add_step(
    books: Books, plan: Plan, kind: int, row: int, label: int, scored: bool, delay: float
) -> None:
    step = books.totals[STEPS]
    plan.steps.kind[step], plan.steps.row[step], plan.steps.label[step] = kind, row, label
    plan.scored[step], plan.delay[step] = scored, delay
    books.totals[STEPS] += 1
