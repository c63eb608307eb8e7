"""Arrays to and from the names that they are stored under, which are part of the file format."""

from latelearn.core.arrays import State


def copied(arrays: State) -> State:
    return {name: array.copy() for name, array in arrays.items()}


def fill(arrays: State, state: State) -> None:
    """The kernels check no index, so a stored array must have the very shape of its target."""
    for name, array in arrays.items():
        if state[name].shape != array.shape:
            raise ValueError(f"the array {name!r} has the wrong shape")
        array[...] = state[name]
