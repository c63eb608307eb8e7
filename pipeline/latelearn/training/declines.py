"""Flagged rows that are turned away, and so never get a label.

Left out of training, they would be forgotten: a model that sees no more fraud of some kind stops
flagging it. So each is trained with a label drawn from the probabilities that it was given, as
`near_misses` adjusts them, and as late as a real one would have come. With exploring, the rows let
through take the place of some of them, or of all.

The join plans a whole piece of a batch before the model has decided anything. So a piece ends
before any event that depends on one of its own decisions, and the entity store and the models hear
of decisions at fixed counts of rows. No result then depends on where batches end.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from latelearn.formats.batches import Predictions
from latelearn.jit.arrays import F64, I64, Bools
from latelearn.join.join import Batch, Join, Joined
from latelearn.join.merge import LABEL
from latelearn.join.queues.queue import keys_of
from latelearn.join.state import Plan, plan_of
from latelearn.join.steps import GONE, IMPUTED, LEARN, RECEIVED, TURNED_AWAY, Steps, steps_of
from latelearn.predicting.exploring import draws_for
from latelearn.training import stakes
from latelearn.training.running_model import RunningModel
from latelearn.training.waiting_rows import DECLINED, IMPUTE_AT

PERIOD = 64  # rows, between the times when the entity store and the models hear of decisions
# A row's state in the column DECLINED, or else 0. The last two await their imputed labels.
_UNTOLD, _POSITIVE, _NEGATIVE = 1, 2, 3
# In training, an explored row stands for so many flagged ones at most. Imputed labels make up the
# rest: with a weight of 20, a few labels swung the model so far that it caught less than with none.
_HEAVIEST = 5.0
_NINTH_DECILE = NormalDist().inv_cdf(0.9)


class Withheld:
    """For a backtest, whose data has the labels that declined rows would never have got."""

    def __init__(self) -> None:
        self.labels = 0  # so far
        self._ids: set[str] = set()

    def note(self, answers: Predictions, is_repeat: Bools) -> None:
        if answers.declined is not None:
            for row in np.flatnonzero(~is_repeat).tolist():  # an id may be used again
                (self._ids.add if answers.declined[row] else self._ids.discard)(answers.ids[row])

    def taken_from(self, batch: Batch) -> Batch:
        """A label that is not scored is history, from before the model decided anything."""
        if not self._ids or self._ids.isdisjoint(batch.labels.ids):
            return batch
        is_withheld = np.array([id_ in self._ids for id_ in batch.labels.ids]) & batch.labels.scored
        self.labels += int(is_withheld.sum())
        return batch._replace(values=np.where(is_withheld, np.nan, batch.values))


class News(NamedTuple):
    """Of earlier decisions."""

    joined: Joined  # for the entity store
    plan: Plan  # for the models, as are the steps
    steps: Steps


def stops_for(batch: Batch, join: Join) -> I64:
    """By event, where a piece that begins with it must stop: at its rows' first label or expiry."""
    is_label, size = batch.order & LABEL > 0, len(batch.order)
    rows, keys, times = np.flatnonzero(~is_label), keys_of(batch.rows.ids), np.empty(size)
    times[rows], times[is_label] = batch.rows.times, batch.labels.times
    clock = np.maximum.accumulate(np.maximum(times, -np.inf if join.time is None else join.time))
    needed = clock.searchsorted(batch.rows.times + join.wait)
    if batch.labels:
        labelled, first = np.unique(keys_of(batch.labels.ids), return_index=True)
        found = labelled.searchsorted(keys).clip(max=len(labelled) - 1)
        label_at = np.flatnonzero(is_label)[first[found]]
        needed = np.minimum(needed, np.where(labelled[found] == keys, label_at, size))
    needed[join.have_deferred(keys)] = 0
    stops = np.full(size + 1, size)
    stops[rows] = np.maximum(needed, rows + 1)
    return np.minimum.accumulate(stops[::-1])[::-1]


def note_decisions(
    join: Join, joined: Joined, answers: Predictions, is_repeat: Bools, explore: float
) -> None:
    """A row whose label was there before it has been neither lost nor drawn."""
    assert answers.declined is not None
    assert answers.explored is not None
    plan, counts = joined.plan, (answers.declined | answers.explored) & ~is_repeat
    if not counts.any():
        return
    counts &= ~np.isin(joined.places, plan.row[plan.kind & RECEIVED > 0])
    explored = joined.places[counts & answers.explored]
    declined = join.decline(joined.places[counts & answers.declined], len(explored))
    join.payload.widen(DECLINED, 1)
    join.payload.columns[DECLINED][declined] = _UNTOLD
    stands_for = 1 / (explore or 1)
    in_training = min(stands_for, _HEAVIEST)
    stakes.multiply_weights(join.rows, explored, in_training)
    stakes.multiply_weights(join.rows, explored, stands_for / in_training, in_scores_alone=True)


def note_labels(join: Join, plan: Plan) -> None:
    """A declined row may get a real label after all. It is then like any other."""
    if not (states := join.payload.columns[DECLINED]).shape[1]:
        return
    steps = np.flatnonzero(plan.kind & (RECEIVED | TURNED_AWAY) == RECEIVED | TURNED_AWAY)
    rows = plan.row[steps]
    plan.kind[steps[states[rows, 0] == _UNTOLD]] ^= TURNED_AWAY
    states[rows] = 0
    join.rows.mark_changed(rows)


def news_of(join: Join, champion: RunningModel, expiry_class: int) -> News | None:
    """Of the rows declined since the last call, and those whose imputed label has fallen due."""
    queue, payload, spec = join.rows.queue, join.payload, champion.predictor.model.spec
    states = payload.columns[DECLINED][: join.rows.size].reshape(-1)
    rows = np.flatnonzero(states)
    rows = rows[queue.alive[rows]]
    if not len(rows):
        return None
    payload.widen(IMPUTE_AT, 1)
    times, now, new = (
        payload.columns[IMPUTE_AT][:, 0],
        join.time or 0.0,
        rows[states[rows] == _UNTOLD],
    )

    is_dropped = (
        draws_for(queue.key[new], spec, "drop") * (1 - spec.explore)
        <= (_HEAVIEST - 1) * spec.explore
    )
    classes = _drawn_classes(join, champion, new)
    states[new] = np.where(classes == _positives(join, new), _POSITIVE, _NEGATIVE)
    states[new[is_dropped | (classes == expiry_class)]] = 0  # the latter wait like any negative
    delays = _drawn_delays(champion, classes, draws_for(queue.key[new], spec, "delay"))
    times[new] = np.maximum(queue.time[new], queue.dated[new] + delays)

    due = rows[(states[rows] > _UNTOLD) & (times[rows] <= now)]
    due, dropped = due[np.argsort(times[due], kind="stable")], new[is_dropped]
    if not (len(new) or len(due)):
        return None
    imputed = _drawn_classes(join, champion, due, states[due] == _POSITIVE)
    states[due] = 0
    join.rows.mark_changed(np.append(new, due))
    kinds = np.repeat([GONE, LEARN | IMPUTED], [len(dropped), len(due)])
    plan = plan_of(kinds, np.append(dropped, due), np.append(queue.dated[dropped], times[due]))
    targets = np.append(np.full(len(dropped), -1), imputed)
    steps = steps_of(kinds.astype(np.uint8), plan.row, targets)
    none = slice(join.rows.size, join.rows.size)
    return News(Joined(plan_of(TURNED_AWAY, new, now), none, new[:0]), plan, steps)


def _drawn_classes(
    join: Join, champion: RunningModel, rows: I64, is_positive: Bools | None = None
) -> I64:
    """`is_positive` is how an earlier draw fell."""
    columns, predictor = join.payload.columns, champion.predictor
    positives = _positives(join, rows)
    chances = predictor.decisions.chances_if_declined(columns["probabilities"][rows], positives)
    if is_positive is not None:
        chances *= (np.arange(chances.shape[1]) == positives[:, None]) == is_positive[:, None]
    totals = chances.cumsum(axis=1)
    draws = draws_for(join.rows.queue.key[rows], predictor.model.spec, "class")
    return np.asarray((totals <= draws[:, None] * totals[:, -1:]).sum(axis=1))


def _positives(join: Join, rows: I64) -> I64:
    """The class as which each declined row was flagged."""
    return np.asarray(join.payload.columns["answer"][rows, 0], np.int64)


def _drawn_delays(champion: RunningModel, classes: I64, draws: F64) -> F64:
    """Log-normal, with the median and the ninth decile of each class's real delays."""
    known = np.nan_to_num(champion.correction.class_delays)
    medians, deciles = np.vstack((known, np.zeros(2)))[classes.clip(max=len(known))].T
    spread = np.divide(deciles, medians, out=np.ones(len(classes)), where=medians > 0)
    normal = np.array(list(map(NormalDist().inv_cdf, draws.clip(0.01, 0.99))))
    return np.asarray(medians * spread ** (normal / _NINTH_DECILE))
