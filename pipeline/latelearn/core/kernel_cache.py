"""Keeps compiled kernels on disk, for exactly the sources that they were compiled from.

A kernel has the functions and constants of other modules built into it, and numba's own cache
notices a change to the kernel's file alone. Here the folder is named for a hash of all the sources.
A folder that is only readable still serves, as in an image that runs under another user.
"""

import hashlib
import logging
import os
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

_log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[1]
_VERSIONS_KEPT = 3  # in each place: several installs may share the user's cache


def _fingerprint() -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(f"\0{path.relative_to(_PACKAGE).as_posix()}\0".encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _folders() -> list[Path]:
    """All are read. The first that can be written to takes what is new."""
    places = [_PACKAGE / "__pycache__", user_cache_path("latelearn")]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        places = [Path(chosen)]
    fingerprint = _fingerprint()
    return [place / "latelearn-kernels" / fingerprint for place in places]


_FOLDERS = _folders()  # at import, so that it describes the code that this process runs


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature and processor, so processes that compile at once cannot clash."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._folders = _FOLDERS

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in self._folders:
            try:
                parts = pickle.loads((folder / name).read_bytes())
            except (OSError, EOFError, pickle.UnpicklingError):
                continue
            return CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that are good in this process alone
            return
        name, data = self._file_name(signature, compiled.codegen), dumps(compiled._reduce())
        if not any(_write(folder / name, data) for folder in self._folders):
            _warn_of_no_folder()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        return f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:20]}"


def _write(path: Path, data: bytes) -> bool:
    draft = path.with_name(uuid.uuid4().hex)
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            _drop_old_versions(path.parents[1])
        draft.write_bytes(data)
        draft.replace(path)
    except OSError:
        return False
    return True


def _drop_old_versions(place: Path) -> None:
    for folder in sorted(place.iterdir(), key=os.path.getmtime)[:-_VERSIONS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _warn_of_no_folder() -> None:
    _log.warning(
        "compiled code cannot be saved, so each start compiles it again: "
        "set NUMBA_CACHE_DIR to a folder that can be written to"
    )
