"""The flags that choose a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from latelearn.entities.settings import checked_entities, checked_windows
from latelearn.errors import SettingsError
from latelearn.flags.parsing import given, label_of_flag, split
from latelearn.models.registry import MODELS
from latelearn.models.spec import READINGS, Backend, Objective, Task

_MOST_SEED = 2**32 - 1
_MODEL_HELP = (
    f"{', '.join(MODELS)}, or package.module:factory for your own. "
    "By default skipe-rnn, and for regression the panel."
)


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
    model: Annotated[str | None, Parameter(help=_MODEL_HELP)] = None
    task: Task | None = None
    """Whether labels are classes (the default) or numbers."""
    objective: Objective | None = None
    """What a regression estimates. By default the mean, which adds up to the total."""
    classes: tuple[str, ...] = ()
    """Classes to give a probability even before a label has had them; commas between."""
    backend: Backend | None = None
    """Compiled kernels (the default), or the model's readable torch twin."""
    category: tuple[str, ...] = ()
    """Features to read as categories or ids, even if they look like numbers; commas between."""
    text: tuple[str, ...] = ()
    """Features to split into words, however short they are."""
    number: tuple[str, ...] = ()
    """Features to read as numbers, even with a unit or a currency beside them."""
    entity: tuple[str, ...] = ()
    """Features such as a card or a machine, of which each value has a history of its own.
    `card+merchant` makes a pair an entity."""
    windows: tuple[str, ...] = ()
    """The spans of an entity's history, such as 1h,1d,7d or, in rows, 100,1000. By default those
    that the stream fills."""
    balanced: bool | None = None
    """Correct the probabilities for rare classes."""
    positive: str | None = None
    """The class that scores and thresholds are about. By default 1 or true, else the rarer."""
    threshold: float | None = None
    """Predict the positive class above this probability."""
    alert_rate: float | None = None
    """Predict the positive class for this share of rows. With --threshold, for a row that passes
    either."""
    amount: str | None = None
    """The feature that holds the money at stake. --alert-rate then ranks rows by expected loss,
    and the scores add up the amounts caught, missed and wrongly flagged."""
    declines: bool | None = None
    """A flagged row is turned away, so no label can come for it. `evaluate` withholds its label."""
    explore: float | None = None
    """Let this share of the flagged rows through, to learn and score what is declined. It implies
    --declines. By default 0."""
    members: tuple[str, ...] = ()
    """The panel's members, with commas between."""
    option: tuple[str, ...] = ()
    """One of the model's own settings, as NAME=VALUE. May be repeated."""
    load: Path | None = None
    """Start from this model file. A worker's checkpoint comes before it."""
    allow_pickle: bool = False
    """Store and load a River model by pickle, which runs code: only for state that you trust."""

    def given(self) -> dict[str, Any]:
        """By the fields of `ModelSpec`."""
        options = dict(map(_option, self.option)) | given({"members": split(self.members)})
        if self.explore and self.declines is False:
            raise SettingsError("--explore needs --declines")
        same = ["task", "objective", "backend", "balanced", "threshold", "alert_rate", "amount"]
        same += ["declines", "explore"]
        positive = self.positive and label_of_flag(self.positive)
        spec: dict[str, Any] = {"name": self.model, "positive": positive, "options": options}
        spec["classes"] = tuple(map(label_of_flag, split(self.classes)))
        spec |= {name: tuple(sorted(set(split(getattr(self, name))))) for name in READINGS}
        spec["entity"] = checked_entities(spec["entity"])
        spec["windows"] = checked_windows(split(self.windows))
        return given(spec | {name: getattr(self, name) for name in same})


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"--option must be NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), value.strip()
