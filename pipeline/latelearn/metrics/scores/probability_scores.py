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
from latelearn.metrics.scores.summary import RECENT, added, ratio
from latelearn.predicting.positive import BINS, bin_at, place_of

LEAST_PROBABILITY = 1e-7  # what a class gets in the log loss when it was given none
_BLOCKS = 5  # of which one is open
_LEAST_LABELS, _LEAST_RARE, _MOST_LABELS = RECENT // (_BLOCKS - 1), 25, 25_000  # in a block
_ROW_BLOCKS, _BLOCK_ROWS = 11, 1000  # likewise for the share flagged, which needs no labels
_NEVER = 2**62
_Z = 1.959964  # for a 95% interval
_AMOUNT_SCORES = "amount_wrongly_flagged", "amount_missed", "amount_caught"

# Place 0 of each ring counts everything since the start.
OVERALL, WINDOW = slice(0, 1), slice(1, None)
_TRACKED, _SINCE, _OPEN, _RARE = range(4)
_LOSS, _LOSSES, _PREDICTED = range(3)
_COUNT, _WEIGHT, _SQUARES, _AMOUNT = range(4)  # of rows: the squares are those of the weights
_FLAGGED = 2  # in place of the squares, for rows that need no label


class ProbabilityScores(NamedTuple):
    marks: I64  # _SINCE is the number of the first label that counts for the tracked class
    first: I64  # by block: the number of its first label
    sums: F64  # [block, _LOSS...]
    outcomes: F64  # [block, has the class, was flagged, _COUNT...]
    ranks: F64  # [block, has the class, bin]
    rows: F64  # [block of rows, (_COUNT, _WEIGHT, _FLAGGED)]


class Outcome(NamedTuple):
    """Of a row that is scored."""

    guess: int
    label: int
    number: int  # of rows that had been scored before it
    weight: float
    amount: float


def new_probability_scores() -> ProbabilityScores:
    size = 1 + _BLOCKS
    return ProbabilityScores(
        np.array([0, 0, 1, 0], np.int64),
        np.array([0, 0, *[_NEVER] * (_BLOCKS - 1)], np.int64),
        np.zeros((size, 3)),
        np.zeros((size, 2, 2, _AMOUNT + 1)),
        np.zeros((size, 2, BINS)),
        np.zeros((1 + _ROW_BLOCKS, _FLAGGED + 1)),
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
        scores.outcomes[:, 0, 0], scores.ranks[:, 0, 0] = labels, labels[:, _WEIGHT]
    else:
        scores.marks[_SINCE], scores.rows[:] = scored, 0


def log_loss(scores: ProbabilityScores, blocks: slice) -> float | None:
    sums = scores.sums[blocks].sum(axis=0)
    return ratio(max(0.0, sums[_LOSS]), sums[_LOSSES])


def window_starts(scores: ProbabilityScores) -> I64:
    """By block of the recent window, the number of its first label."""
    return scores.first[WINDOW]


def of_class(
    scores: ProbabilityScores, blocks: slice, *, is_mirrored: bool, has_amounts: bool
) -> dict[str, Any]:
    """By the fields of `Summary`."""
    outcomes = scores.outcomes[blocks].sum(axis=0).reshape(4, -1)[:: -1 if is_mirrored else 1]
    counts, weights, squares, amounts = outcomes.T.tolist()
    _, answered, flagged = scores.rows[blocks].sum(axis=0).tolist()
    labels, predicted = sum(weights), scores.sums[blocks, _PREDICTED].sum()
    if is_mirrored:
        flagged, predicted = answered - flagged, labels - predicted
    _, false_alarms, missed, found = weights
    low, high = _precision_interval(found, false_alarms, squares[3], squares[1])
    money = zip(_AMOUNT_SCORES, amounts[1:], strict=True) if has_amounts and labels else ()
    positives = missed + found
    pairs_in_order, precisions = _areas(scores.ranks[blocks], is_mirrored)
    return {
        "positives": round(counts[2] + counts[3]),
        "positive_share": ratio(positives, labels),
        "roc_auc": ratio(pairs_in_order, positives * (labels - positives)),
        "pr_auc": ratio(precisions, positives),
        "precision": ratio(found, found + false_alarms),
        "precision_low": low,
        "precision_high": high,
        "recall": ratio(found, positives),
        "calibration": ratio(predicted, positives),
        "flagged_share": ratio(flagged, answered),
        **dict(money),
    }


def _precision_interval(
    right: float, wrong: float, right_squares: float, wrong_squares: float
) -> tuple[float, float] | tuple[None, None]:
    """From the flagged rows' weights and their squares.

    It is Wilson's, with a continuity correction (Newcombe, 1998), for the number of equal rows that
    would leave the same variance.
    """
    if not (total := right + wrong) or not right_squares + wrong_squares:
        return None, None
    share = right / total
    squares = right_squares + wrong_squares
    if 0 < share < 1:
        squares = right_squares * (1 - share) / share + wrong_squares * share / (1 - share)
    rows = total**2 / squares

    def end(sign: int) -> float:
        moved = min(max(share + sign / (2 * rows), 0.0), 1.0)
        margin = _Z * math.sqrt(moved * (1 - moved) / rows + (_Z / rows) ** 2 / 4)
        return (moved + _Z**2 / (2 * rows) + sign * margin) / (1 + _Z**2 / rows)

    return max(0.0, min(share, end(-1))), min(1.0, max(share, end(1)))


def stored(scores: ProbabilityScores) -> State:
    """Most bins are empty, so only the others are stored."""
    places = np.flatnonzero(scores.ranks)
    counts = scores.ranks.ravel()[places]
    smallest = np.min_scalar_type(int(min(counts.max(initial=0), 2**62)))
    is_whole = (counts.clip(0, 2**62).astype(smallest) == counts).all()
    return copied(_arrays(scores)) | {
        "rank_places": places.astype(np.uint16),
        "rank_counts": counts.astype(smallest) if is_whole else counts,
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
def _areas(ranks: F64, is_mirrored: bool) -> tuple[float, float]:
    """Pairs of a positive above a negative, a tie being half, and each positive's precision."""
    above = found = pairs = precisions = 0.0
    for step in range(BINS):
        at, positives, negatives = step if is_mirrored else BINS - 1 - step, 0.0, 0.0
        for block in range(len(ranks)):
            positives += ranks[block, 1 - is_mirrored, at]
            negatives += ranks[block, 0 + is_mirrored, at]
        pairs += negatives * (found + positives / 2)
        found, above = found + positives, above + positives + negatives
        if positives:
            precisions += positives * found / above
    return pairs, precisions


@inlined
def note_answer(scores: ProbabilityScores, guess: int, weight: float) -> None:
    rows, count = scores.rows, int(scores.rows[0, _COUNT])
    block = 1 + count // _BLOCK_ROWS % _ROW_BLOCKS
    if count % _BLOCK_ROWS == 0:
        rows[block, _COUNT] = rows[block, _WEIGHT] = rows[block, _FLAGGED] = 0
    for each in (whole(0), block):
        rows[each, _COUNT] += 1
        rows[each, _WEIGHT] += weight
        rows[each, _FLAGGED] += weight * (guess == scores.marks[_TRACKED])


@inlined
def count_outcome(
    scores: ProbabilityScores, probabilities: F32, outcome: Outcome, sign: int
) -> None:
    """Add it, or with a `sign` of -1 take it back."""
    guess, label, number, weight, amount = outcome
    own, change = scores.marks[_TRACKED], sign * weight
    loss = -math.log(max(np.float64(probabilities[label]), LEAST_PROBABILITY))
    probability = np.float64(probabilities[own]) if own >= 0 else 0.0
    at = bin_at(place_of(probability))
    for block in (whole(0), _block_of(scores, number)):
        if block >= 0:
            scores.sums[block, _LOSS] += change * loss
            scores.sums[block, _LOSSES] = added(scores.sums[block, _LOSSES], change)
        if block >= 0 and number >= scores.marks[_SINCE]:
            scores.sums[block, _PREDICTED] += change * probability
            has_class, is_flagged = int(label == own), int(guess == own)
            for term, value in enumerate((float(sign), change, change * weight, change * amount)):
                total = scores.outcomes[block, has_class, is_flagged, term]
                scores.outcomes[block, has_class, is_flagged, term] = added(total, value)
            scores.ranks[block, has_class, at] = added(scores.ranks[block, has_class, at], change)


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
        for term in range(_AMOUNT + 1):
            scores.outcomes[block, has_class, 0, term] = 0
            scores.outcomes[block, has_class, 1, term] = 0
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
