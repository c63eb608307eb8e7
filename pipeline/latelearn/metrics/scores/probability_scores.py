"""Log loss, and the scores of the positive class, since the start and in a recent window.

Rows are counted in narrow bins of the class's probability, which give the areas under the curves
in fixed memory. The window is a ring of blocks, and a block stays open until it has enough labels
of the rare kind, so the window grows as positives get rarer.

One class is tracked. Of two classes, the other's scores are its mirror image.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64, State, copied, fill
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.metrics.scores.summary import RECENT, ratio
from latelearn.predicting.positive import BINS, bin_at, place_of

LEAST_PROBABILITY = 1e-7  # what a class gets in the log loss when it was given none
_BLOCKS = 5  # of which one is open
_LEAST_LABELS, _LEAST_RARE, _MOST_LABELS = RECENT // (_BLOCKS - 1), 25, 25_000  # in a block
_ROW_BLOCKS, _BLOCK_ROWS = 11, 1000  # likewise for the share flagged, which needs no labels
_NEVER = 2**62

# Place 0 of each ring counts everything since the start.
OVERALL, WINDOW = slice(0, 1), slice(1, None)
_TRACKED, _SINCE, _OPEN, _RARE = range(4)
_LOSS, _LOSSES, _PREDICTED = range(3)
_ANSWERED, _FLAGGED = range(2)


class ProbabilityScores(NamedTuple):
    marks: I64  # _SINCE is the number of the first label that counts for the tracked class
    first: I64  # by block: the number of its first label
    sums: F64  # [block, _LOSS...]
    outcomes: I64  # [block, has the class, was flagged]
    ranks: I64  # [block, has the class, bin]
    rows: I64  # [block of rows, _ANSWERED...]


def new_probability_scores() -> ProbabilityScores:
    size = 1 + _BLOCKS
    return ProbabilityScores(
        np.array([0, 0, 1, 0], np.int64),
        np.array([0, 0, *[_NEVER] * (_BLOCKS - 1)], np.int64),
        np.zeros((size, 3)),
        np.zeros((size, 2, 2), np.int64),
        np.zeros((size, 2, BINS), np.int64),
        np.zeros((1 + _ROW_BLOCKS, 2), np.int64),
    )


def tracked(scores: ProbabilityScores) -> int:
    return int(scores.marks[_TRACKED])


def renumber(scores: ProbabilityScores, renumbered: I64) -> None:
    if 0 <= tracked(scores) < len(renumbered):
        scores.marks[_TRACKED] = renumbered[tracked(scores)]


def track(scores: ProbabilityScores, number: int, scored: int, *, is_new: bool) -> None:
    """Turn to another class. If it is new, every row so far was given no chance of having it."""
    labels = scores.outcomes.sum(axis=(1, 2))
    scores.outcomes[:] = scores.ranks[:] = 0
    scores.sums[:, _PREDICTED] = scores.rows[:, _FLAGGED] = 0
    scores.marks[_TRACKED] = number
    if is_new:
        scores.outcomes[:, 0, 0] = scores.ranks[:, 0, 0] = labels
    else:
        scores.marks[_SINCE], scores.rows[:] = scored, 0


def log_loss(scores: ProbabilityScores, blocks: slice) -> float | None:
    sums = scores.sums[blocks].sum(axis=0)
    return ratio(max(0.0, sums[_LOSS]), sums[_LOSSES])


def of_class(scores: ProbabilityScores, blocks: slice, *, is_mirrored: bool) -> dict[str, Any]:
    """By the fields of `Summary`."""
    outcomes = scores.outcomes[blocks].sum(axis=0).ravel().tolist()
    answered, flagged = scores.rows[blocks].sum(axis=0).tolist()
    labels, predicted = sum(outcomes), scores.sums[blocks, _PREDICTED].sum()
    if is_mirrored:
        outcomes, flagged, predicted = outcomes[::-1], answered - flagged, labels - predicted
    _, false_alarms, missed, found = outcomes
    positives = missed + found
    pairs_in_order, precisions = _areas(scores.ranks[blocks], is_mirrored)
    return {
        "positives": positives,
        "positive_share": ratio(positives, labels),
        "roc_auc": ratio(pairs_in_order, positives * (labels - positives)),
        "pr_auc": ratio(precisions, positives),
        "precision": ratio(found, found + false_alarms),
        "recall": ratio(found, positives),
        "calibration": ratio(predicted, positives),
        "flagged_share": ratio(flagged, answered),
    }


def stored(scores: ProbabilityScores) -> State:
    """Most bins are empty, so only the others are stored."""
    places = np.flatnonzero(scores.ranks)
    counts = scores.ranks.ravel()[places]
    return copied(_arrays(scores)) | {
        "rank_places": places.astype(np.uint16),
        "rank_counts": counts.astype(np.min_scalar_type(counts.max(initial=0))),
    }


def restore(scores: ProbabilityScores, state: State) -> None:
    fill(_arrays(scores), state)
    scores.ranks[:] = 0
    scores.ranks.put(state["rank_places"], state["rank_counts"])


def _arrays(scores: ProbabilityScores) -> State:
    return {
        "marks": scores.marks,
        "first": scores.first,
        "sums": scores.sums,
        "outcomes": scores.outcomes,
        "rows": scores.rows,
    }


@kernel
def _areas(ranks: I64, is_mirrored: bool) -> tuple[float, float]:
    """Pairs of a positive above a negative, a tie being half, and each positive's precision."""
    above = found = pairs = precisions = 0.0
    for step in range(BINS):
        at, positives, negatives = step if is_mirrored else BINS - 1 - step, 0, 0
        for block in range(len(ranks)):
            positives += ranks[block, 1 - is_mirrored, at]
            negatives += ranks[block, 0 + is_mirrored, at]
        pairs += negatives * (found + positives / 2)
        found, above = found + positives, above + positives + negatives
        if positives:
            precisions += positives * found / above
    return pairs, precisions


@inlined
def note_answer(scores: ProbabilityScores, guess: int) -> None:
    rows = scores.rows
    block = 1 + rows[0, _ANSWERED] // _BLOCK_ROWS % _ROW_BLOCKS
    if rows[0, _ANSWERED] % _BLOCK_ROWS == 0:
        rows[block, _ANSWERED] = rows[block, _FLAGGED] = 0
    for each in (whole(0), block):
        rows[each, _ANSWERED] += 1
        rows[each, _FLAGGED] += guess == scores.marks[_TRACKED]


@inlined
def count_outcome(
    scores: ProbabilityScores, probabilities: F32, guess: int, label: int, number: int, sign: int
) -> None:
    """Add the label that was scored under this number, or with a `sign` of -1 take it back."""
    own = scores.marks[_TRACKED]
    loss = -math.log(max(np.float64(probabilities[label]), LEAST_PROBABILITY))
    probability = np.float64(probabilities[own]) if own >= 0 else 0.0
    at = bin_at(place_of(probability))
    for block in (whole(0), _block_of(scores, number)):
        if block >= 0:
            scores.sums[block, _LOSS] += sign * loss
            scores.sums[block, _LOSSES] += sign
        if block >= 0 and number >= scores.marks[_SINCE]:
            scores.sums[block, _PREDICTED] += sign * probability
            scores.outcomes[block, int(label == own), int(guess == own)] += sign
            scores.ranks[block, int(label == own), at] += sign


@inlined
def advance(
    scores: ProbabilityScores, scored: int, label: int, usual: int, is_chosen: bool
) -> None:
    """After each new label. Labels of a class that the user chose are rare, or else any unusual."""
    marks = scores.marks
    is_of_interest = not is_chosen or usual == marks[_TRACKED] or label == marks[_TRACKED]
    marks[_RARE] += label != usual and is_of_interest
    size = scored - scores.first[marks[_OPEN]]
    if size >= (_LEAST_LABELS if marks[_RARE] >= _LEAST_RARE else _MOST_LABELS):
        _open_block(scores, scored)


@inner
def _open_block(scores: ProbabilityScores, scored: int) -> None:
    block = 1 + scores.marks[_OPEN] % _BLOCKS
    scores.marks[_OPEN], scores.marks[_RARE], scores.first[block] = block, 0, scored
    for column in range(scores.sums.shape[1]):
        scores.sums[block, column] = 0
    for has_class in range(2):
        scores.outcomes[block, has_class, 0] = scores.outcomes[block, has_class, 1] = 0
        for at in range(BINS):
            scores.ranks[block, has_class, at] = 0


@inlined
def _block_of(scores: ProbabilityScores, number: int) -> int:
    """-1 if the label has left the window."""
    block: int = scores.marks[_OPEN]
    for _ in range(_BLOCKS):
        if scores.first[block] <= number:
            return block
        block = block - 1 if block > 1 else _BLOCKS
    return -1
