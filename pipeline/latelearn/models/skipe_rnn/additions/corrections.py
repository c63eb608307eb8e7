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
def take_back(context: F32, former: int, error: F32, classes: int) -> None:
    """Subtract the former label's ŷ − y from `error`, with the row's first answer as ŷ."""
    if context[CONFIDENCE]:
        rest = (1 - context[CONFIDENCE]) / max(1, classes - 1)
        for label in range(classes):
            error[label] -= context[CONFIDENCE] if label + 1 == context[GUESS] else rest
        error[former] += 1
