"""The loop that takes the second stage's members and the stack through steps.

It serves classes and numbers alike. An output is a class, or the one number.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler, observe
from latelearn.features.table import Table
from latelearn.jit.arrays import I64
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.randomness import uniform
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.panel import boosted, discriminant, examples, history, sparse, stack
from latelearn.models.panel.boosted import Ensemble, Walk
from latelearn.models.panel.discriminant import Discriminant, Place
from latelearn.models.panel.examples import ADDED, DUE_EXAMPLES, DUE_ROWS, WIDTH, Columns, Examples
from latelearn.models.panel.history import Categories, Codes, Summary
from latelearn.models.panel.sparse import Groups, Terms, Weights
from latelearn.models.panel.stack import (
    BOOSTED,
    DISCRIMINANT,
    FIRST_STAGE,
    LABELS,
    SPARSE,
    SPREAD,
    Stack,
    StackScratch,
)

# A context holds the row's serial number, and then what the stack and the histories note.
STACK_CONTEXT = 1
_HISTORY_CONTEXT = STACK_CONTEXT + stack.HISTORY_CONTEXT
CONTEXT_WIDTH = STACK_CONTEXT + stack.CONTEXT_WIDTH
_SERIALS = 2**24 - 1  # as many as a float32 tells apart

ROWS, CLASSES = range(2)
_WILDEST = 30.0  # spreads from the usual label, to which a label is drawn in
_LARGEST_ERROR = 3.0  # spreads, for the sparse regression
# The trees keep at most so many examples of a dominant class for each of the others.
_MOST_ODDS, _LEAST_KEPT = 20.0, 0.1


class Settings(NamedTuple):
    regression: bool
    first_stage: bool
    sparse: bool
    fitted: bool  # it has the trees or the discriminant
    seed: int
    context: int  # where this stage's part of a context begins


class Learnt(NamedTuple):
    totals: I64
    scaler: Scaler
    codes: Codes
    groups: Groups
    stack: Stack


class Hashed(NamedTuple):
    categories: Categories
    weights: Weights


class Fitted(NamedTuple):
    columns: Columns
    examples: Examples
    ensemble: Ensemble
    discriminant: Discriminant
    plan: I64


class Scratch(NamedTuple):
    summary: Summary
    terms: Terms
    walk: Walk
    place: Place
    stack: StackScratch


@kernel
def take_steps(
    learnt: Learnt,
    hashed: Hashed,
    fitted: Fitted,
    work: Scratch,
    settings: Settings,
    steps: Steps,
    table: Table,
    begin: int,
) -> int:
    """From `begin` until the refits need attention. Returns the first step not taken."""
    learnt, hashed, fitted = by_reference(learnt), by_reference(hashed), by_reference(fitted)
    work, steps, table = by_reference(work), by_reference(steps), by_reference(table)
    totals, scaler, terms, summary = learnt.totals, learnt.scaler, work.terms, work.summary
    regression, counts = settings.regression, fitted.examples.totals
    for step in range(begin, len(steps.kind)):
        kind, row, labels = steps.kind[step], steps.row[step], int(learnt.stack.totals[LABELS])
        is_learning = kind == LEARN and not (regression and math.isnan(steps.target[step]))
        if is_learning and not regression:
            totals[CLASSES] = max(totals[CLASSES], steps.label[step] + 1)
        width = 1 if regression else totals[CLASSES]
        # Of two classes, only the second has a score.
        first, stop = (0, width) if regression or width > 2 else (1, 2)
        if is_learning or (kind & PREDICT and labels):
            context = settings.context + _HISTORY_CONTEXT
            if not is_learning:
                history.note(hashed.categories, learnt.codes, labels, table, row, context)
            history.summarise(hashed.categories, learnt.codes, table, row, context, summary)
            size = 0
            if settings.sparse:
                size = sparse.gather(learnt.groups, scaler, table, row, summary.fading_mean, terms)
                sparse.score(hashed.weights, terms, size, first, stop)
            if settings.fitted:
                examples.lay_out(
                    fitted.columns,
                    counts,
                    scaler.is_category,
                    table,
                    row,
                    summary,
                    is_learning,
                    work.walk.point,
                )
            if is_learning:
                _learn(
                    learnt, hashed, fitted, work, settings, steps, step, table, size, first, stop
                )
            else:
                _answer(learnt.stack, fitted, work, settings, table, row, width)
        if kind & OBSERVE:
            table.context[row, settings.context] = totals[ROWS] % _SERIALS + 1
            totals[ROWS] += 1
            for entry in range(table.start[row], table.start[row + 1]):
                observe(scaler, table.indices[entry], table.value[entry])
        is_due = counts[ADDED] >= fitted.plan[DUE_EXAMPLES] or totals[ROWS] >= fitted.plan[DUE_ROWS]
        if is_due or counts[WIDTH] > fitted.examples.values.shape[1]:
            return step + 1
    return len(steps.kind)


@inlined
def _answer(
    state: Stack,
    fitted: Fitted,
    work: Scratch,
    settings: Settings,
    table: Table,
    row: int,
    width: int,
) -> None:
    votes, scores, regression = work.stack.votes, work.terms.score, settings.regression
    for member in range(stack.MEMBERS):
        votes[member, 0] = np.nan
    for c in range(width if settings.first_stage else 0):
        votes[FIRST_STAGE, c] = table.probabilities[row, c]
    if settings.sparse:
        if regression:
            scores[0] += stack.usual(state, 0)
        else:
            stack.to_probabilities(scores, width)
        for c in range(width):
            votes[SPARSE, c] = scores[c]
    if fitted.ensemble.sizes[boosted.TREES]:
        known = boosted.score(fitted.ensemble, work.walk, regression, scores)
        for c in range(width):
            votes[BOOSTED, c] = scores[c] if c < known else 0.0
    if len(fitted.discriminant.column):
        discriminant.score(fitted.discriminant, work.walk.point, work.place, width, scores)
        stack.softmax(scores, width)
        for c in range(width):
            votes[DISCRIMINANT, c] = scores[c]
    stack.combine(
        state, work.stack, width, regression, table.context, row, settings.context + STACK_CONTEXT
    )
    if regression:
        table.answer[row, 0] = work.stack.pooled[0]
    for c in range(0 if regression else width):
        table.probabilities[row, c] = work.stack.pooled[c]


@inlined
def _learn(
    learnt: Learnt,
    hashed: Hashed,
    fitted: Fitted,
    work: Scratch,
    settings: Settings,
    steps: Steps,
    step: int,
    table: Table,
    size: int,
    first: int,
    stop: int,
) -> None:
    """A correction teaches the difference between the label and the `earlier` one."""
    state, terms, row, earlier = learnt.stack, work.terms, steps.row[step], steps.replaces[step]
    is_new, labels, kept = math.isnan(earlier), int(state.totals[LABELS]), 1.0
    context = settings.context + STACK_CONTEXT
    if settings.regression:
        spread = state.totals[SPREAD] = state.totals[SPREAD] if labels else 1.0
        level, reach = stack.usual(state, 0), spread * min(_WILDEST, 5 + labels / 10)
        target = level + min(reach, max(-reach, steps.target[step] - level))
        earlier = earlier if is_new else level + min(reach, max(-reach, earlier - level))
        error, most = (
            target - (level + terms.score[0] if is_new else earlier),
            _LARGEST_ERROR * spread,
        )
        terms.error[0], terms.curvature[0] = min(most, max(-most, error)), 1.0
        residual = (target - (level if is_new else earlier)) / spread
        stack.learn_number(state, work.stack, table.context, row, context, target, earlier)
    else:
        target, undone = float(steps.label[step]), -1 if is_new else int(earlier)
        stack.to_probabilities(terms.score, stop)
        for c in range(first, stop):
            chance = terms.score[c]
            terms.error[c] = (c == target) - (chance if is_new else 1.0 * (c == undone))
            terms.curvature[c] = max(chance * (1 - chance), 0.1 * abs(terms.error[c]))
        rate, share = stack.usual(state, 1), stack.usual(state, steps.label[step])
        residual = (target == 1) - (rate if is_new else 1.0 * (undone == 1))
        residual /= math.sqrt(rate * (1 - min(rate, 1.0)) + 1 / (labels + 4))
        if is_new and labels > 1000 and share > 0:
            kept = min(1.0, max(_LEAST_KEPT, _MOST_ODDS * (1 - share) / share))
        stack.learn_class(state, work.stack, table.context, row, context, steps.label[step], undone)
    stack.expect_words(state, sparse.share_of_words(table, row))
    history.learn(hashed.categories, learnt.codes, labels, table, row, residual, 1.0 * is_new)
    # A number's error is counted in spreads where it moves the penalties.
    unit = state.totals[SPREAD] if settings.regression else 1.0
    sparse.learn(hashed.weights, learnt.groups, terms, size, first, stop, is_new, unit)
    if settings.fitted and (kept == 1 or abs(uniform(settings.seed, labels, 0, 0)) < kept):
        serial = table.context[row, settings.context]
        examples.add(
            fitted.examples, work.walk.point, target, 1 / kept, serial if is_new else -serial
        )
        if fitted.ensemble.sizes[boosted.TREES]:
            boosted.learn(
                fitted.ensemble,
                work.walk,
                state.totals[SPREAD],
                target,
                earlier,
                1 / kept,
                terms.score,
            )
        if len(fitted.discriminant.column):
            label = steps.label[step]
            discriminant.learn(fitted.discriminant, work.walk.point, work.place, label, 1 / kept)
            if stop > 2:
                stack.admit_discriminant(state)
