"""The penalty of eq. 5: after a wrong lent label, the weights move towards those of its time.

Those come from a small ring of snapshots, so that memory does not grow with the labels' delay.
"""

from latelearn.jit.compiled import inlined, whole
from latelearn.models.skipe_rnn.weights import (
    FIRST_SNAPSHOT,
    LIVE,
    SNAPSHOTS,
    Sizes,
    Weights,
    blend,
)

SNAPSHOT_EVERY = 128  # updates


@inlined
def penalise(weights: Weights, sizes: Sizes, updates: int, age: int, step: float) -> None:
    """Go back towards the weights of `age` updates ago. `step` is λ times the step size."""
    then = snapshot_near(updates, age)
    if step and then != LIVE:
        blend(weights, whole(LIVE), then, step, sizes)  # the second terms of eq. 6 and 7


@inlined
def keep_snapshot(weights: Weights, sizes: Sizes, updates: int) -> None:
    if updates % SNAPSHOT_EVERY == 0:
        copy = FIRST_SNAPSHOT + updates // SNAPSHOT_EVERY % SNAPSHOTS
        blend(weights, copy, whole(LIVE), 1.0, sizes)


@inlined
def snapshot_near(updates: int, age: int) -> int:
    """The copy nearest to the weights of `age` updates ago, which may be the live one."""
    newest = updates // SNAPSHOT_EVERY
    wanted = (updates - age + SNAPSHOT_EVERY // 2) // SNAPSHOT_EVERY
    number = max(min(wanted, newest), newest - SNAPSHOTS + 1, 1)
    if number > newest or abs(number * SNAPSHOT_EVERY - (updates - age)) >= age:
        return LIVE
    return FIRST_SNAPSHOT + number % SNAPSHOTS
