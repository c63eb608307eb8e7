"""A label that replaces an earlier one: what that trained is taken back, as far as can be told."""

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.context import CONFIDENCE, GUESS
from latelearn.models.skipe_rnn.paper import mapping
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.state import Learnt

SAME_ROW = 0.001  # the squared distance, a lane, within which a remembered row is taken for this


@inlined
def relabel(learnt: Learnt, sketch: F32, former: int, label: int, distance: F32) -> None:
    """Correct the row's label in the mapping unit's memory, if it is still there."""
    memory, lanes, held = learnt.memory, at.lanes_of(learnt), min(learnt.counts[at.LABELS], MEMORY)
    place = mapping.nearest(memory.sketch, held, sketch, lanes, distance)
    if memory.label[place] == former and distance[place] <= SAME_ROW * lanes:
        memory.label[place] = label


@inlined
def take_back(context: F32, label: int, former: int, output: F32, classes: int) -> None:
    """Turn the probabilities ŷ into the new label's ŷ − y, if there is one, less the former's.

    The former's ŷ is the row's first answer, if this model gave it.
    """
    rest = (1 - context[CONFIDENCE]) / max(1, classes - 1)
    for c in range(classes):
        then = context[CONFIDENCE] if c + 1 == context[GUESS] else rest
        output[c] = output[c] * (label >= 0) - (then if context[CONFIDENCE] else output[c])
        output[c] += int(c == former) - int(c == label)
