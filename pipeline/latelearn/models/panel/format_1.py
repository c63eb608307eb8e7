"""Today's names for the arrays that the first stage stored in format 1."""

from latelearn.core.arrays import State

_RENAMED = {
    "memory.": "window.",
    "weighing.judged": "mixture.scored",
    "weighing.": "mixture.",
    "watch.marks": "cusum.positions",
    "watch.": "cusum.",
}


def renamed(state: State) -> State:
    return {_new_name(name): array for name, array in state.items()}


def _new_name(name: str) -> str:
    for old, new in _RENAMED.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name
