"""Puts members of the mixture to sleep while they have next to no weight in the panel's answer.

A sleeping member has no part in any answer. It still votes and trains on a sample of the rows, and
so can earn its weight back. A sudden change wakes them all for a trial. The weightiest never
sleeps.
"""

from latelearn.jit.arrays import F32, I64
from latelearn.jit.compiled import inlined

_NEEDED_WEIGHT = 0.02
_PATIENCE, _TRIAL = 2000, 400  # labels
_ONE_IN = 13  # rows. It is prime, so as not to keep step with a stream's own period.


@inlined
def is_asleep(idle: I64, member: int) -> bool:
    """`idle` counts, by member, the labels since it was last needed."""
    return bool(idle[member] > _PATIENCE)


@inlined
def sits_out(idle: I64, member: int, serial: int) -> bool:
    """Whether the member skips the row with this serial."""
    return bool(is_asleep(idle, member) & (serial % _ONE_IN != 0))


@inlined
def wake(idle: I64, delay: int) -> None:
    """For long enough to learn, and then to be judged by labels that are so many rows late."""
    for member in range(len(idle)):
        idle[member] = min(idle[member], max(0, _PATIENCE - _TRIAL - delay))


@inlined
def note_needs(idle: I64, first: I64, weight: F32, share: float) -> None:
    """After a label. `first` has each member's first expert, and `share` is the mixture's."""
    weightiest, most = 0, 0.0
    for member in range(len(idle)):
        own = 0.0
        for expert in range(first[member], first[member + 1]):
            own += weight[expert]
        idle[member] = 0 if own * share >= _NEEDED_WEIGHT else idle[member] + 1
        if own > most:
            weightiest, most = member, own
    idle[weightiest] = 0
