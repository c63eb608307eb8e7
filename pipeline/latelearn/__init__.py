"""Online learning where labels arrive late and features come and go.

What this module exports is the public Python interface. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from latelearn.errors import LatelearnError

if TYPE_CHECKING:
    from latelearn.api.classifiers import ODL, AuxNet, Panel, SkipERNN
    from latelearn.api.loading import load
    from latelearn.api.regressors import PanelRegressor

__all__ = ["ODL", "AuxNet", "LatelearnError", "Panel", "PanelRegressor", "SkipERNN", "load"]


def __getattr__(name: str) -> object:
    """The models import numba, which the command line's help should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("latelearn.api.loading"), name)  # which imports them all


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
