"""Format 2 had no alarm on bad labels. It begins as in a new stream."""

import numpy as np

from latelearn.jit.arrays import State


def checkpoint(arrays: State) -> State:
    return arrays | {"signals.labels": np.zeros(17)}
