"""Fits trees through LightGBM's C API.

Its Python package would take a second to import, and hold the interpreter's lock while it did.
A call into the library itself lets go of the lock, so other threads run on.
"""

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from ctypes import byref, c_int, c_int64, c_void_p
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from latelearn.errors import SettingsError
from latelearn.jit.arrays import F32

_FLOAT32, _BY_ROW = 0, 1
_USUAL_BYTES = 1 << 19  # of a model


@cache
def _library() -> ctypes.CDLL:
    folder = Path(str(distribution("lightgbm").locate_file("lightgbm")))
    try:
        library = ctypes.CDLL(str(next(folder.rglob("lib_lightgbm.*"), "lib_lightgbm.so")))
    except OSError as error:
        raise SettingsError(
            f"LightGBM cannot be loaded ({error}): install OpenMP's library (libgomp1, or libomp "
            "on macOS), or leave boosted out of --members"
        ) from error
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: Any) -> None:
    if getattr(_library(), f"LGBM_{name}")(*arguments):
        raise RuntimeError(f"LightGBM failed: {_library().LGBM_GetLastError().decode()}")


def train(
    matrix: F32, targets: F32, weights: F32, settings: Mapping[str, object], rounds: int
) -> str:
    """The model, in LightGBM's text format. The arrays must be contiguous."""
    text = " ".join(f"{name}={value}" for name, value in settings.items()).encode()
    data, booster, size = c_void_p(), c_void_p(), c_int64(_USUAL_BYTES)
    with ExitStack() as stack:
        shape = (_FLOAT32, *matrix.shape, _BY_ROW)
        _call("DatasetCreateFromMat", matrix.ctypes, *shape, text, None, byref(data))
        stack.callback(_call, "DatasetFree", data)
        for field, array in ((b"label", targets), (b"weight", weights)):
            _call("DatasetSetField", data, field, array.ctypes, len(array), _FLOAT32)
        _call("BoosterCreate", data, text, byref(booster))
        stack.callback(_call, "BoosterFree", booster)
        for _ in range(rounds):
            _call("BoosterUpdateOneIter", booster, byref(c_int()))
        model = ctypes.create_string_buffer(0)
        while size.value > len(model):  # it says what it needs, but only by writing it all out
            model = ctypes.create_string_buffer(size.value)
            _call("BoosterSaveModelToString", booster, 0, -1, 0, size, byref(size), model)
    return model.value.decode()
