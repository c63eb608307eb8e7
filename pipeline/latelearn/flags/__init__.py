"""The flags that commands and `backtest` share. None stands for a flag that was not given."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from latelearn.flags.model import ModelFlags, Seeding
from latelearn.flags.parsing import given, split
from latelearn.flags.shape import ShapeFlags, StreamFlags
from latelearn.flags.waiting import WaitingFlags

if TYPE_CHECKING:
    from latelearn.storage.given import GivenSettings

__all__ = [
    "ModelFlags",
    "Seeding",
    "ShapeFlags",
    "StreamFlags",
    "WaitingFlags",
    "given_settings",
    "split",
]


def given_settings(
    flags: ModelFlags,
    seed: int | None,
    base_features: Iterable[str],
    waiting: WaitingFlags,
    shape: ShapeFlags | None = None,
) -> "GivenSettings":
    from latelearn.storage.given import GivenSettings

    spec = flags.given() | given({"seed": seed, "base_features": tuple(sorted(set(base_features)))})
    return GivenSettings(
        spec=spec,
        limits=waiting.given(),
        shape=shape.given() if shape else {},
        load=flags.load,
        allow_pickle=flags.allow_pickle,
    )
