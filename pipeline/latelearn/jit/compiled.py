"""How kernels, the hot loops that numba compiles, are declared."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.types.misc import unliteral

from latelearn.jit.dependencies import source_hash
from latelearn.jit.kernel_cache import KernelCache
from latelearn.jit.linked_only import LinkedOnly, NeverInlined, OptimisedOnce

_F = TypeVar("_F", bound=Callable[..., Any])

# Without reference counts, passing a tuple of arrays costs nothing; in return a kernel may not
# allocate. NaN and infinity keep their meaning, but sums may be reordered so that they vectorise.
_OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_BARE = {"no_cpython_wrapper": True, "pipeline_class": LinkedOnly}
_FAST = {"reassoc", "contract", "nsz", "arcp"}


# numba compiles a callee once for each width of integer that it is given. This makes them one.
whole = cast(Callable[[Any], int], np.int64)


def kernel(function: _F) -> _F:
    """Compile a function that Python calls, and cache it on disk."""
    compiled = _declared(function, pipeline_class=OptimisedOnce)
    compiled._cache = KernelCache(function)
    return cast(_F, compiled)


def inner(function: _F) -> _F:
    """Compile a function that only kernels call. A Python wrapper would be slow to build."""
    return cast(_F, _declared(function, **_BARE))


def outlined(function: _F) -> _F:
    """Like `inner`, for one with several callers, in each of which a copy would be compiled."""
    return cast(
        _F, _declared(function, forceinline=False, **_BARE | {"pipeline_class": NeverInlined})
    )


def inlined(function: _F) -> _F:
    """Like `inner`, for lines in a hot loop that cost less than passing a tuple would."""
    return cast(_F, _declared(function, forceinline=True, **_BARE))


def _declared(function: Callable[..., Any], **options: Any) -> Any:
    source_hash(function.__code__.co_filename)
    compiled = numba.njit(fastmath=_FAST, **_OPTIONS, **options)(function)
    # Or it would be compiled again for each constant that a caller gives it.
    template = compiled.get_call_template
    compiled.get_call_template = lambda given, named: template(tuple(map(unliteral, given)), named)
    return compiled
