"""What the join hands on to the features, the model and the scores: steps over its rows."""

from typing import Any, NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I32, I64, U8

# A step's kind is a set of these bits. A model sees the first three alone: see its contract.
PREDICT = 1
OBSERVE = 2
ARRIVE = PREDICT | OBSERVE
LEARN = 4
MODEL_BITS = ARRIVE | LEARN
# The row's true label is known. Once a row, unless a correction comes.
FINAL = 8
# With FINAL: count the row's answer against the label.
SCORE = 16
# With FINAL and SCORE: the row was scored before, against `replaces`. Take that back first.
# If the target is NaN, the label has been withdrawn and there is no new one.
RESCORE = 32
# With LEARN: the row still waits, and this is the label that it is likely to get. If it has no
# label (-1), the row will never get one, and with LEARN what was imputed is taken back.
IMPUTED = 64
# With LEARN: this is the row's first real label, and what it replaces was imputed.
AFTER_IMPUTED = 128
# The join's plan has four more, which are left out of `Steps`.
# A label has come for the row, which may be well before it is learnt. It may replace a former one.
RECEIVED = 256
# With PREDICT: the row has been seen before. It is answered, and counts for nothing.
REPEAT = 512
# The row has had no label to learn, and can get none from now on.
GONE = 1024
# No label can come for the row, so its having none says nothing. With RECEIVED: one has, anyway.
TURNED_AWAY = 2048

NO_LABEL = -np.inf  # to the join, the value of a label that only withdraws the row's former one


class Steps(NamedTuple):
    kind: U8
    row: I64  # in the table; good for this call only
    label: I32  # the class, or -1
    target: F64  # the label as a number: its class, or in regression its value
    replaces: F64  # for a correction, the target that the row had before; otherwise NaN
    weight: F64  # how much the row counts: 2 is as if it had come twice

    def take(self, which: Any) -> "Steps":
        return Steps(*(part[which] for part in self))


def steps_of(kind: Any, row: Any, target: Any, *, has_classes: bool = True) -> Steps:
    """Steps with no correction among them. The target of one that has none is -1."""
    target = np.array(target, np.float64)
    label = target.astype(np.int32) if has_classes else np.full(len(target), -1, np.int32)
    nothing = np.full(len(target), np.nan)
    kind, row = np.array(kind, np.uint8), np.array(row, np.int64)
    return Steps(kind, row, label, target, nothing, np.ones(len(target)))
