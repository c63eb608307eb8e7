"""Turns the panel's arrays of format 1 into today's."""

from latelearn.core.arrays import State

_RENAMED = {
    "memory.": "window.",
    "weighing.judged": "mixture.scored",
    "weighing.": "mixture.",
    "watch.marks": "cusum.positions",
    "watch.": "cusum.",
}


def from_format_1(state: State) -> State:
    return {_renamed(name): array for name, array in state.items()}


def _renamed(name: str) -> str:
    for old, new in _RENAMED.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name
