"""A skip connection that carries something: two labels are added to the logits, with learnt gains.

They are the lent label and the latest true one. In the paper a label enters eq. 3 as ‖y‖₁, which
is 1 whatever the label.
"""

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.context import LATEST, LENT, MODE_THEN, RECENCY
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.state import Learnt

GAIN_STEP = 0.003


@inlined
def note_latest_label(learnt: Learnt, context: F32) -> None:
    context[LATEST] = learnt.memory.label[(learnt.counts[at.LABELS] - 1) & (MEMORY - 1)] + 1
    context[RECENCY] = 1 / (1 + learnt.counts[at.SILENCE])


@inlined
def add_labels(gains: F32, context: F32, logits: F32) -> None:
    if context[LENT] and context[MODE_THEN] != at.ANSWERING:
        logits[int(context[LENT]) - 1] += gains[0]
    if context[LATEST]:
        logits[int(context[LATEST]) - 1] += gains[1] * context[RECENCY]


@inlined
def train_gains(gains: F32, context: F32, error: F32, weight: float) -> None:
    """`error` is ŷ − y."""
    if context[LENT] and context[MODE_THEN] != at.ANSWERING:
        gains[0] -= GAIN_STEP * weight * error[int(context[LENT]) - 1]
    if context[LATEST]:
        gains[1] -= GAIN_STEP * weight * context[RECENCY] * error[int(context[LATEST]) - 1]
