"""Online learning where labels arrive late and features come and go.

What this module exports is the public Python interface. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from latelearn.errors import LatelearnError

if TYPE_CHECKING:
    from latelearn.api.backtesting import backtest
    from latelearn.api.classifiers import ODL, AuxNet, Panel, SkipERNN
    from latelearn.api.loading import load
    from latelearn.api.regressors import PanelRegressor
    from latelearn.api.results import Backtest

__all__ = [
    "ODL",
    "AuxNet",
    "Backtest",
    "LatelearnError",
    "Panel",
    "PanelRegressor",
    "SkipERNN",
    "backtest",
    "load",
]


def __getattr__(name: str) -> object:
    """The models import numba, which the command line's help should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "backtesting" if name.lower() == "backtest" else "loading"  # which imports the models
    return getattr(import_module(f"latelearn.api.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
