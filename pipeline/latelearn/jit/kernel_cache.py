"""Keeps compiled kernels on disk, for exactly the sources that they were compiled from.

A kernel has the functions and constants of other modules built into it, and numba's own cache
notices a change to the kernel's file alone. Here a kernel's file is named for a hash of all that
it depends on. A folder that is only readable still serves, as in an image that runs under another
user.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from latelearn.jit.dependencies import dependencies, describe_type
from latelearn.jit.machine_code import as_stored, loaded

_log = logging.getLogger(__name__)
_VERSIONS_KEPT = 8  # of each kernel and signature: several installs may share one folder


def _folders() -> list[Path]:
    """All are read. The first that can be written to takes what is new."""
    places = [Path(__file__).parents[1] / "__pycache__", user_cache_path("latelearn")]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        places = [Path(chosen)]
    return [place / "latelearn-kernels" for place in places]


_FOLDERS = _folders()
Missing = tuple[str, tuple[Any, ...]]  # a kernel's name and signature
only_cached = ContextVar("only_cached", default=False)


class NotCachedError(Exception):
    """Kernels would have to be compiled, while `only_cached` is set. Each is a `Missing`."""


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature and processor, so processes that compile at once cannot clash."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in _FOLDERS:
            try:
                stored = pickle.loads((folder / name).read_bytes())
            except (OSError, EOFError, pickle.UnpicklingError):
                continue
            with suppress(OSError):
                os.utime(folder / name)  # the least recently used versions are dropped
            return loaded(stored, context)
        if only_cached.get():
            raise NotCachedError(
                (f"{self._function.__module__}:{self._function.__name__}", signature)
            )
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that are good in this process alone
            return
        name, data = self._file_name(signature, compiled.codegen), dumps(as_stored(compiled))
        if not any(_write(folder / name, data) for folder in _FOLDERS):
            _warn_of_no_folder()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        target = signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK
        versions = sys.version, numba.__version__, np.__version__
        sources = versions, dependencies(function), list(map(describe_type, signature))
        return f"{function.__module__}.{function.__qualname__}/{_hash(target)}.{_hash(sources)}"


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def _write(path: Path, data: bytes) -> bool:
    draft = path.with_name(uuid.uuid4().hex)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data)
        draft.replace(path)
    except OSError:
        return False
    with suppress(OSError):  # another process may be dropping them too
        versions = sorted(path.parent.glob(f"{path.stem}.*"), key=os.path.getmtime)
        for old in versions[:-_VERSIONS_KEPT]:
            old.unlink()
    return True


@cache
def _warn_of_no_folder() -> None:
    _log.warning(
        "compiled code cannot be saved, so each start compiles it again: "
        "set NUMBA_CACHE_DIR to a folder that can be written to"
    )
