"""Format 2 trained every row as a negative, on a schedule, and a positive on top of that."""

import numpy as np

from latelearn.jit.arrays import State, section, without

_NEGATIVE = 16  # the flag of a scheduled negative
_MEMORY = 2000.0


def calibration(predictor: State) -> State:
    """The model has counted each positive twice. That is allowed for until it has faded."""
    strength, negative, _ = predictor["late_positives.correction"]
    learnt, slowest = predictor["late_positives.lessons"].astype(np.float64), max(0, int(negative))
    is_positive = np.arange(len(learnt)) != slowest
    learnt[~is_positive] -= strength * learnt[is_positive].sum()
    lately = learnt.clip(1e-3) * _MEMORY / max(learnt.sum(), _MEMORY)
    doubled, none = strength * lately[is_positive].sum(), np.zeros(len(learnt))
    return without("late_positives", predictor) | {
        "calibration.classes": np.stack((none, learnt, lately, none, none, learnt)),
        "calibration.totals": np.array([_MEMORY, doubled, slowest, 0.0, 0.0, 0.0, 0.0]),
    }


def change(old: State) -> State:
    """The negatives that were due are dropped. Rows that come from now on are imputed instead."""
    stays, rows = old["scheduled.flags"] & _NEGATIVE == 0, len(old["rows.serial"])
    fields = section("scheduled", old).keys() - {"removed"}
    return (
        old
        | {f"scheduled.{name}": old[f"scheduled.{name}"][stays] for name in fields}
        | {"rows.waiting_notes": np.zeros((rows, 1))}
        | {"rows.own_answers": np.zeros((rows, 0), np.float32)}
    )
