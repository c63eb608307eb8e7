"""The flags that choose a model."""

from dataclasses import dataclass
from pathlib import Path

from latelearn.core.errors import SettingsError
from latelearn.models.spec import Backend

_MOST_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class Seeding:
    """What a model and a scenario have in common."""

    seed: int | None = None
    """Seeds the model and the scenario. By default 0."""
    base_features: tuple[str, ...] = ()
    """Features that are always there: names with commas between, or a number of first columns."""

    def __post_init__(self) -> None:
        if not 0 <= (self.seed or 0) <= _MOST_SEED:
            raise SettingsError(f"--seed must be from 0 to {_MOST_SEED}")


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    model: str | None = None
    """skipe-rnn (the default), aux-net, odl, panel, or package.module:factory for your own."""
    backend: Backend | None = None
    """Compiled kernels (the default), or the model's readable torch twin."""
    balanced: bool | None = None
    """Correct the probabilities for rare classes."""
    members: tuple[str, ...] = ()
    """The panel's members, with commas between."""
    option: tuple[str, ...] = ()
    """One of the model's own settings, as NAME=VALUE. May be repeated."""
    load: Path | None = None
    """Start from this model file. A worker's checkpoint comes before it."""
    allow_pickle: bool = False
    """Store and load a River model by pickle, which runs code: only for state that you trust."""
