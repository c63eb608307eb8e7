"""The mixture for classes of any shape: many small prototypes, of which the nearest moves."""

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inner
from latelearn.models.skipe_rnn.tracking.mixtures import (
    LEAST_VARIANCE,
    OWN_STEPS,
    PROTOTYPES,
    Mixtures,
    Point,
    gap,
)

NEIGHBOUR_STEP = 0.02  # of the next nearest of the same class, which keeps a class together
VARIANCE_RATE = 0.005
DISAGREEMENT_RATE = 0.05
MOST_DISAGREEMENT = 0.8  # the share of its rows that seem of another class, before it joins that


@inner
def move(mixtures: Mixtures, disagreement: F32, verdict: int, lanes: int, point: Point) -> None:
    """`verdict` is the row's class by a better mixture, or −1.

    Without one, no prototype changes its class. Its neighbours cannot judge: the tip of one class
    that juts into another looks just like a stray.
    """
    labels, mean = mixtures.label[PROTOTYPES], mixtures.mean[PROTOTYPES]
    distance, variance = point.distance[PROTOTYPES], mixtures.variance[PROTOTYPES]
    best, same_class = 0, -1
    for other in range(mixtures.size[PROTOTYPES]):
        if distance[other] < distance[best]:
            best = other
    for other in range(mixtures.size[PROTOTYPES]):
        is_nearer = same_class < 0 or distance[other] < distance[same_class]
        if other != best and labels[other] == labels[best] and is_nearer:
            same_class = other
    square = distance[best] * variance[0] / lanes + LEAST_VARIANCE
    for lane in range(lanes):
        variance[lane] += VARIANCE_RATE * (square - variance[lane])
        mean[best, lane] += OWN_STEPS[PROTOTYPES] * gap(point, lane, mean[best, lane])
    if same_class < 0:
        return  # a class keeps its last prototype
    for lane in range(lanes):
        mean[same_class, lane] += NEIGHBOUR_STEP * gap(point, lane, mean[same_class, lane])
    label = labels[best] if verdict < 0 else verdict
    disagreement[best] += DISAGREEMENT_RATE * ((label != labels[best]) + 1e-6 - disagreement[best])
    if disagreement[best] > MOST_DISAGREEMENT:
        labels[best], disagreement[best] = label, 0
