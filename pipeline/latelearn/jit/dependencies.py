"""What a kernel is compiled from: the modules of the functions that it reaches, and its constants.

They are found by following the global names in each function's code, as numba itself does.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
# These decide how every kernel is compiled.
_COMPILER = ("by_reference", "compiled", "indirect", "lanes", "linked_only", "machine_code")


@cache
def source_hash(path: str) -> str:
    """Taken when a module's first kernel is declared, so that it is of the code that runs."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@cache
def _compiler_hashes() -> list[str]:
    return [source_hash(str(Path(__file__).with_stem(name))) for name in _COMPILER]


def dependencies(kernel: Callable[..., Any]) -> list[str]:
    """A line for each module and constant, which changes when that does."""
    found = set(_compiler_hashes())
    pending: list[Any] = [kernel]
    seen = {kernel}
    while pending:
        function = pending.pop()
        found.add(source_hash(function.__code__.co_filename))
        for name, value in _globals_of(function):
            # A compiled function holds its Python function, and an intrinsic its definition.
            callee = getattr(value, "py_func", getattr(value, "_defn", value))
            if not isinstance(callee, FunctionType):
                found.add(f"{function.__module__} {name} {_describe(value)}")
            elif callee not in seen and _is_ours(callee.__module__):
                seen.add(callee)
                pending.append(callee)
    return sorted(found)


def describe_type(kind: Any) -> str:
    """numba's own name for a named tuple leaves out its fields' names, and so their order."""
    if hasattr(kind, "target"):
        return f"reference to {describe_type(kind.target)}"
    if not hasattr(kind, "types"):
        return str(kind)
    own = _describe(kind.instance_class) if hasattr(kind, "instance_class") else ""
    return f"{own}({', '.join(map(describe_type, kind.types))})"


def _globals_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """With the attributes of our own modules, as in `heap.push`."""
    names = _names_in(function.__code__)
    for name in names & function.__globals__.keys():
        yield name, (value := function.__globals__[name])
        if isinstance(value, ModuleType) and _is_ours(value.__name__):
            yield from ((f"{name}.{n}", vars(value)[n]) for n in names & vars(value).keys())


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*nested)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.tolist()}"
    if isinstance(value, tuple):
        return f"{_describe(type(value))}({', '.join(map(_describe, value))})"
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}{getattr(value, '_fields', '')}"
    if isinstance(value, int | float | str | bytes | np.generic):
        return repr(value)
    return str(getattr(value, "__name__", type(value).__name__))


def _is_ours(module: str) -> bool:
    return module.startswith(_PACKAGE)
