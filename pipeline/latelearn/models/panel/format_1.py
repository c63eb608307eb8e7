"""Turns the arrays that the first stage stored in format 1 into today's."""

from latelearn.features import scaling
from latelearn.jit.arrays import State, enlarged, prefixed, section

_RENAMED = {
    "memory.": "window.",
    "weighing.judged": "mixture.scored",
    "weighing.": "mixture.",
    "watch.marks": "cusum.positions",
    "watch.": "cusum.",
}


def from_format_1(state: State) -> State:
    scaler = scaling.from_format_1(section("inputs.scaler", state))
    state = state | {  # these now have room for a second class before it comes
        "linear.weights": enlarged(state["linear.weights"], 0, 2),
        "networks.output": enlarged(state["networks.output"], 2),
    }
    return {_new_name(name): a for name, a in state.items()} | prefixed("inputs.scaler", scaler)


def _new_name(name: str) -> str:
    for old, new in _RENAMED.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name
