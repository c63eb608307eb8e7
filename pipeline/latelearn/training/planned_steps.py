"""From the join's plan, in which a label is a number, to steps that a model can take."""

import numpy as np

from latelearn.jit.arrays import I32
from latelearn.join.state import Plan
from latelearn.join.steps import ARRIVE, LEARN, OBSERVE, PREDICT, RESCORE, Steps
from latelearn.predicting.targets import Classes, Numbers


def steps_for(plan: Plan, targets: Classes | Numbers) -> tuple[Steps, int]:
    """Classes that are learnt for the first time are made.

    Also returns how many labels found no room among the classes.
    """
    kind, has_label = plan.kind.astype(np.uint8), ~np.isnan(plan.value)
    is_learnt = (kind & LEARN > 0) & has_label
    target, replaces = targets.targets(plan.value, is_learnt), plan.former
    has_none = np.isnan(target)
    unusable = int(np.count_nonzero(has_none & is_learnt))
    if not np.isnan(replaces).all():
        replaces = targets.targets(replaces, np.zeros_like(is_learnt))
        kind[np.isnan(replaces)] &= ~np.uint8(RESCORE)
        is_withdrawal = ~has_label & ~np.isnan(replaces)
        has_none &= ~is_withdrawal
    kind[has_none] &= ARRIVE
    label = np.fmax(target, -1) if isinstance(targets, Classes) else np.full(len(kind), -1)
    weight = np.ones(len(kind))
    return Steps(kind, plan.row, label.astype(np.int32), target, replaces, weight), unusable


def predictions_first(plan: Plan) -> Plan:
    """As in SkipE-RNN's paper: every row of a chunk is predicted before any is trained on."""
    arrivals = np.flatnonzero(plan.kind & PREDICT)
    plan = plan.take(np.concatenate((arrivals, np.arange(len(plan.kind)))))
    plan.kind[: len(arrivals)] &= ~np.uint16(OBSERVE)
    plan.kind[len(arrivals) + arrivals] &= OBSERVE
    return plan


def classes_known(steps: Steps, before: int, after: int, rows: int) -> I32:
    """For each prediction, how many classes had been learnt by then."""
    if before >= after:
        return np.full(rows, before, np.int32)
    learnt = np.maximum.accumulate(np.where(steps.kind & LEARN, steps.label + 1, 0))
    known: I32 = learnt[steps.kind & PREDICT > 0].clip(before).astype(np.int32)
    return known
