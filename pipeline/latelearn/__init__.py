"""Online classification where labels arrive late and features come and go.

What this module exports is the public Python interface. Everything else is private.
"""

from typing import TYPE_CHECKING

from latelearn.core.errors import LatelearnError

if TYPE_CHECKING:
    from latelearn.api.classifiers import ODL, AuxNet, Panel, SkipERNN, load

__all__ = ["ODL", "AuxNet", "LatelearnError", "Panel", "SkipERNN", "load"]


def __getattr__(name: str) -> object:
    """The classifiers import numba, which the command line's help should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from latelearn.api import classifiers

    return getattr(classifiers, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
