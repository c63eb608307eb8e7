"""The kernel that follows the join's plan, and imputes labels to keep training in balance.

Every real label is trained as it comes. Each quick one runs up a debt, which is paid by training
rows that still wait with the label that they are likely to get. So what a model sees has the
forecast shares at every moment, whether labels come evenly, in one file a week, or not at all.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.delays import sample
from latelearn.delays.forecast import TURNS, Forecast
from latelearn.delays.sample import draw_of, squashed_value
from latelearn.delays.strata import Strata
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32, I64, Array
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.jit.randomness import uniform
from latelearn.join import steps as kind_of
from latelearn.join.queues import heap
from latelearn.join.queues.heap import Heap
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.store import Store
from latelearn.join.steps import AFTER_IMPUTED, GONE, LEARN, OBSERVE, RECEIVED, TURNED_AWAY, Steps

NOTES, ANSWERS = "waiting_notes", "own_answers"  # its columns in the join's payload
# A row's notes. There is room for the first alone until a label may be imputed.
NUMBER = 0  # as in the sample, or below 0 if it came elsewhere. 0 unless it waits.
IMPUTED = 1  # the target that it has been trained with, or NaN
NEXT_TURN = 2  # the time at which it is to be considered again, or NaN before its first turn
_UNTIL_LABEL = math.inf  # as a next turn: it has left the sample, and keeps its imputed target
NOTE_FIELDS = 3

# Running totals and times:
ROWS, LABELS, IMPUTATIONS = range(3)
NOW, LATEST_LABEL = 3, 4
RUN_CLASS, RUN = 5, 6  # the latest labels that are all of one class
SAMPLED_FROM = 7  # rows up to this number enter the sample no more
COUNTED_FROM = 8  # the sample stands for the rows after this number
FITTED_AT = 9  # the count of rows at the latest fit
LEAST_AGE = 10  # in rows. Younger rows are sampled as if they were this old.
IS_PLAIN = 11  # 1 if the latest fit found all delays alike, so that a small sample will do
MARKS = 12

_EARLY = 1.08  # what a row pays ahead of its turn, so that a reserve of rows builds up again
_OWN_ANSWER = 0.95  # how far a row's own probabilities are believed


class Waiting(NamedTuple):
    """By row of the table."""

    notes: F64
    answers: F32  # the model's own probabilities, if it gave them while the correction was on
    weights: F64  # as `weights_at` reads them
    times: F64
    starts: F64  # when its label may be learnt


class Books(NamedTuple):
    marks: F64
    debts: F64  # by stratum: the quickness that has been trained beyond what was forecast
    reaches: F64  # the sampler's
    turns: F64  # by stratum, the ranks of a heap of rows by their next turn, as are the next two
    queued: I32
    sizes: I64


class Output(NamedTuple):
    sizes: I64  # [2]: of the two lists below
    imputed: F64  # [(the step that it precedes, row, target or NaN if put off, replaces)]
    sampled: F64  # [(the fields of a record, row)]


class Imputer(NamedTuple):
    has_classes: bool
    seed: int
    decided: float  # the number of the last row that may be imputed
    books: Books
    forecast: Forecast
    strata: Strata
    waiting: Waiting
    table: Table
    output: Output


def new_marks() -> F64:
    marks = np.zeros(MARKS)
    marks[[NOW, LATEST_LABEL]], marks[LEAST_AGE] = -math.inf, 1
    return marks


def new_queues(strata: int, rows: int) -> tuple[F64, I32, I64]:
    """Room that is never written to costs no memory."""
    shape = strata, rows
    return np.empty(shape), np.empty(shape, np.int32), np.zeros(strata, np.int64)


def numbers_in(rows: Store, payload: Payload) -> F64:
    """A view of each row's number."""
    return payload.columns[NOTES][: rows.size, NUMBER]


@kernel
def follow(whole_imputer: Imputer, steps: Steps, kinds: Array, times: F64, first: int) -> int:
    """From step `first` until the output is full. Returns the first step not taken.

    A real label's step is changed in place to allow for the imputed one before it.
    """
    imputer = by_reference(whole_imputer)
    marks, notes = imputer.books.marks, imputer.waiting.notes
    is_active = len(imputer.forecast.quickness) > 0
    for step in range(first, len(kinds)):
        row, target = steps.row[step], steps.target[step]
        is_label = steps.kind[step] & LEARN != 0 and math.isnan(steps.replaces[step])
        # A label may have found no room among the classes.
        is_lost = kinds[step] & GONE or kinds[step] & LEARN > steps.kind[step] & LEARN
        if kinds[step] & (TURNED_AWAY | RECEIVED) == TURNED_AWAY:
            _leave_out(imputer, steps, step)
        if not (is_label or is_lost or kinds[step] & OBSERVE):
            continue
        now = times[step]
        stratum = _stratum_of(imputer, row) if is_active else 0
        debt = _debt_of(imputer, stratum, row, target, _imputed(notes, row)) if is_label else 0.0
        # Half of a label's debt is paid ahead of it, so that no model is left leaning either way.
        if is_active and not _pay(imputer, step, now, stratum, max(debt, 0.0) / 2):
            return step
        marks[NOW] = now
        if kinds[step] & OBSERVE:
            marks[ROWS] += 1
            notes[row, NUMBER] = marks[ROWS]
            for field in range(IMPUTED, notes.shape[1]):
                notes[row, field] = math.nan
            if is_active:
                heap.push(_heap(imputer.books, stratum), _turn_of(imputer, stratum, row), row)
            continue
        if is_label:
            imputed = _imputed(notes, row)  # perhaps just now
            imputer.books.debts[stratum] += _debt_of(imputer, stratum, row, target, imputed)
            if imputed == target and imputer.has_classes:
                steps.kind[step] ^= LEARN
            elif not math.isnan(imputed):
                steps.kind[step] |= AFTER_IMPUTED
                steps.replaces[step] = imputed
        is_decided = is_label or notes[row, NUMBER] <= imputer.decided
        if notes[row, NUMBER] > marks[SAMPLED_FROM] and is_decided:
            _record(imputer, row, now, target if is_label else math.nan)
        _stop_following(notes, row)
        if kinds[step] & kind_of.IMPUTED:  # for a declined row, whose real label may yet replace it
            notes[row, IMPUTED], notes[row, NEXT_TURN] = target, _UNTIL_LABEL
    return len(kinds)


@inner
def _leave_out(imputer: Imputer, steps: Steps, step: int) -> None:
    """The row will never have a label. The step takes back any that was imputed."""
    notes, row = imputer.waiting.notes, steps.row[step]
    steps.kind[step], imputed = kind_of.IMPUTED, _imputed(notes, row)
    if not math.isnan(imputed):
        steps.kind[step], steps.replaces[step] = kind_of.IMPUTED | LEARN, imputed
        stratum = _stratum_of(imputer, row)
        imputer.books.debts[stratum] -= _debt_of(imputer, stratum, row, imputed, math.nan)
    _stop_following(notes, row)


@inlined
def _stop_following(notes: F64, row: int) -> None:
    notes[row, NUMBER] = 0
    if notes.shape[1] >= NOTE_FIELDS:
        notes[row, NEXT_TURN] = math.nan


@kernel
def queue_rows(whole_imputer: Imputer, rows: int) -> None:
    """Fill the heaps, which are not stored."""
    imputer = by_reference(whole_imputer)
    for row in range(rows):
        if _has_turn(imputer, row):
            stratum = _stratum_of(imputer, row)
            heap.push(_heap(imputer.books, stratum), _turn_of(imputer, stratum, row), row)


@inlined
def _heap(books: Books, stratum: int) -> Heap:
    return Heap(books.turns[stratum], books.queued[stratum], books.sizes[stratum : stratum + 1])


@inlined
def _imputed(notes: F64, row: int) -> float:
    if notes.shape[1] < NOTE_FIELDS:
        return math.nan
    has_notes = notes[row, NUMBER] != 0 or notes[row, NEXT_TURN] == _UNTIL_LABEL
    return float(notes[row, IMPUTED]) if has_notes else math.nan


@inlined
def _weight_of(imputer: Imputer, row: int) -> float:
    weights = imputer.waiting.weights
    return float(1 + weights[row, 0]) if weights.shape[1] else 1.0


@inlined
def _has_turn(imputer: Imputer, row: int) -> bool:
    """A number is imputed anew as its row ages, and a class once."""
    notes = imputer.waiting.notes
    return notes[row, NUMBER] != 0 and (math.isnan(notes[row, IMPUTED]) or not imputer.has_classes)


@inlined
def _turn_of(imputer: Imputer, stratum: int, row: int) -> float:
    notes = imputer.waiting.notes
    if not math.isnan(notes[row, NEXT_TURN]):
        return float(notes[row, NEXT_TURN])
    place = int(TURNS * _draw(imputer, row, whole(0), whole(0)))
    return float(imputer.waiting.starts[row] + imputer.forecast.turns[stratum, place])


@inlined
def _draw(imputer: Imputer, row: int, rows: int, purpose: int) -> float:
    number = whole(imputer.waiting.notes[row, NUMBER])
    return (1 + uniform(imputer.seed, number, rows, purpose)) / 2


@inner
def _stratum_of(imputer: Imputer, row: int) -> int:
    table, coefficients = imputer.table, imputer.strata.coefficients
    stratum, score, first = 0, 0.0, table.start[row]
    for entry in range(first, min(table.start[row + 1], first + sample.MOST_FEATURES)):
        index = table.indices[entry]
        if index < len(coefficients) and coefficients[index]:
            score += coefficients[index] * squashed_value(table.value[entry])
    for edge in imputer.strata.edges:
        stratum += score > edge
    return stratum


@inner
def _debt_of(imputer: Imputer, stratum: int, row: int, target: float, former: float) -> float:
    """What training `target` in place of `former`, or of nothing, adds to the stratum's debt."""
    quickness, expected = imputer.forecast.quickness, imputer.forecast.expected[stratum]
    if not len(quickness) or math.isnan(expected[0]):
        return 0.0
    weight = _weight_of(imputer, row)
    if not math.isnan(former):
        return weight * (_quickness_of(imputer, target) - _quickness_of(imputer, former))
    usual = 0.0
    for output in range(len(quickness)):
        usual += quickness[output] * expected[output]
    return weight * (_quickness_of(imputer, target) - usual)


@inlined
def _quickness_of(imputer: Imputer, target: float) -> float:
    quickness = imputer.forecast.quickness
    if not imputer.has_classes:
        bounds = imputer.forecast.bounds
        return float(quickness[0] * min(max(target, bounds[0]), bounds[1]))
    return float(quickness[int(target)]) if target < len(quickness) else 0.0


@inner
def _pay(imputer: Imputer, step: int, now: float, ahead_in: int, ahead: float) -> bool:
    """Impute until no debt is left, or no row is near its turn. False if the output is full."""
    books, forecast, output = imputer.books, imputer.forecast, imputer.output
    for stratum in range(len(forecast.expected)):
        queue = _heap(books, stratum)
        horizon = now + imputer.has_classes * forecast.turns[stratum, TURNS - 1]
        owed = ahead * (stratum == ahead_in)
        while books.debts[stratum] + owed > 0 and heap.least(queue) <= horizon:
            if output.sizes[0] == len(output.imputed):
                return False
            if imputer.waiting.notes[books.queued[stratum, 0], NUMBER] > imputer.decided:
                break
            row = heap.pop(queue)
            if _has_turn(imputer, row):
                _take_turn(imputer, stratum, row, step, now, horizon)
    return True


@inlined
def _take_turn(
    imputer: Imputer, stratum: int, row: int, step: int, now: float, horizon: float
) -> None:
    books, notes, output = imputer.books, imputer.waiting.notes, imputer.output
    age, former = now - imputer.waiting.starts[row], notes[row, IMPUTED]
    # A row that falls due just now may have a label that has been held, and is about to be learnt.
    is_waiting = age > 0 or (age == 0 and imputer.waiting.times[row] == now)
    target = _likely_target(imputer, stratum, row, age) if is_waiting else math.nan
    debt = 0.0 if math.isnan(target) else _debt_of(imputer, stratum, row, target, former)
    if debt < 0:
        books.debts[stratum] += debt * (_EARLY if _turn_of(imputer, stratum, row) > now else 1.0)
        books.marks[IMPUTATIONS] += math.isnan(former)
        notes[row, IMPUTED] = target
    line = output.imputed[output.sizes[0]]
    line[0], line[1], line[2], line[3] = step, row, target if debt < 0 else math.nan, former
    output.sizes[0] += 1
    if _has_turn(imputer, row):
        notes[row, NEXT_TURN] = horizon + max(abs(age), 1e-9 + 1e-15 * abs(horizon))
        heap.push(_heap(books, stratum), notes[row, NEXT_TURN], row)


@inlined
def _likely_target(imputer: Imputer, stratum: int, row: int, age: float) -> float:
    """For a row that still waits: its expected number, or a draw of its class.

    NaN if the class drawn is quick. Its real label is then likely to come by itself.
    """
    forecast, marks = imputer.forecast, imputer.books.marks
    place = max(0, whole(np.searchsorted(forecast.ages[stratum], age, "right")) - 1)
    waiting, shares = forecast.waiting[stratum, place], forecast.expected[stratum]
    if not imputer.has_classes:
        return float(waiting[0])
    # A later row's answer may not have been given yet, depending on where the batch was cut.
    answer = imputer.waiting.answers[row]
    known = len(answer) * (imputer.waiting.notes[row, NUMBER] <= marks[FITTED_AT])
    total, drawn = 0.0, 0
    for label in range(len(shares)):
        own = answer[label] if label < known else 0.0
        chance = ((1 - _OWN_ANSWER) * shares[label] + _OWN_ANSWER * own) * waiting[label]
        total += chance
        if _draw(imputer, row, whole(marks[ROWS] + marks[LABELS]), label + 2) * total < chance:
            drawn = label
    is_quick = _draw(imputer, row, whole(marks[ROWS]), whole(1)) < forecast.quickness[drawn]
    return math.nan if is_quick else float(drawn)


@inlined
def _record(imputer: Imputer, row: int, now: float, target: float) -> None:
    """A row has had its label or, if `target` is NaN, can get none from now on."""
    marks, reaches, output = imputer.books.marks, imputer.books.reaches, imputer.output
    number, start = imputer.waiting.notes[row, NUMBER], imputer.waiting.starts[row]
    has_label = not math.isnan(target)
    if has_label:
        marks[LABELS] += 1
        marks[RUN] = marks[RUN] + 1 if target == marks[RUN_CLASS] else 1
        marks[RUN_CLASS], marks[LATEST_LABEL] = target, now
    kind = len(reaches) - 1
    if has_label and imputer.has_classes:
        kind = min(int(target), kind)
    lag = marks[ROWS] - number
    chance = min(1.0, reaches[kind] / max(lag, marks[LEAST_AGE]))
    if draw_of(number) >= chance or not (has_label or now > start):
        return
    record = output.sampled[output.sizes[1]]
    output.sizes[1] += 1
    delay = max(0.0, now - start)
    record[sample.NUMBER], record[sample.START], record[sample.CHANCE] = number, start, chance
    record[sample.HELD] = start - imputer.waiting.times[row]
    record[sample.WATCHED] = math.inf if has_label else delay
    record[sample.DELAY] = delay if has_label else math.nan
    lag *= delay / (delay + record[sample.HELD]) if delay else 0.0
    record[sample.LAG] = lag if has_label else math.nan
    record[sample.WEIGHT] = max(_weight_of(imputer, row), sample.LEAST_WEIGHT)
    record[sample.TARGET], record[sample.FIELDS] = target, row
