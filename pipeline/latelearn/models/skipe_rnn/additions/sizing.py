"""Bounds on the paper's sigma rules, which alone grow too slowly at first and seldom prune."""

from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn.options import MAX_UNITS
from latelearn.models.skipe_rnn.paper import structure
from latelearn.models.skipe_rnn.weights import Sizes

UNITS_PER_CLASS = 2  # up to here, any poor answer grows a unit, and none is pruned
GOOD_ANSWER = 0.9  # the probability of the true label
SPARE_UNIT_LIMIT = 4000  # spare units × labels, a class, at which one goes whatever the variance


@inlined
def wanted_change(
    layer: structure.Structure, sizes: Sizes, probability: float, underfits: bool, overfits: bool
) -> int:
    """1 to grow, −1 to prune, or else 0."""
    counts, spare = layer.counts, sizes.units - min(MAX_UNITS, UNITS_PER_CLASS * sizes.classes)
    if spare < 0:
        return int(probability < GOOD_ANSWER)
    counts[structure.SPARE_UNIT_LABELS] += spare
    if underfits:
        return int(sizes.units < MAX_UNITS)
    settled = counts[structure.SINCE_CHANGE] >= structure.PATIENCE
    overdue = settled and counts[structure.SPARE_UNIT_LABELS] > SPARE_UNIT_LIMIT * sizes.classes
    return -int((overfits or overdue) and spare > 0)
