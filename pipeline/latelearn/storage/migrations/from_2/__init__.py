"""Format 2 in the terms of format 3. Each function may change what it is given."""

from typing import Any

from latelearn.formats.labels import Label
from latelearn.jit.arrays import State


def model(header: Any, arrays: State) -> tuple[Any, State]:
    return header, arrays


def checkpoint(header: Any, arrays: State) -> tuple[Any, State]:
    return header, arrays


def change(change: State, labels: list[Label]) -> State:
    return change
