"""Calls a kernel without having numba work out its arguments' types each time.

For a model's state of a hundred arrays, that costs several times what answering a row does.
"""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numba
import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Shortcut(Generic[_Arguments, _Result]):
    """It holds on to the latest arguments, so each model needs one of its own."""

    def __init__(self, kernel: Callable[_Arguments, _Result]) -> None:
        self._kernel: Any = kernel
        self._compiled = kernel
        self._latest: tuple[Any, ...] = ()

    def __call__(self, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        if not _has_same_type(arguments, self._latest):
            self._compiled = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        self._latest = arguments
        return self._compiled(*arguments, **named)


def _has_same_type(new: Any, old: Any) -> bool:
    """Compiled code takes its arguments on trust, so in doubt the answer is no."""
    if new is old:
        return True
    if (kind := type(new)) is not type(old):
        return False
    if kind is np.ndarray:
        is_plain = new.flags.carray and old.flags.carray
        return bool(is_plain and new.dtype == old.dtype and new.ndim == old.ndim)
    if isinstance(new, tuple):
        return len(new) == len(old) and all(map(_has_same_type, new, old))
    return kind is int
