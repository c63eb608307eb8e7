"""What a user chooses about a model. Light enough for `--help` to import."""

from itertools import combinations
from typing import Any, Literal

import msgspec
from msgspec.structs import force_setattr

from latelearn.entities.settings import checked_entities, checked_windows, features_of
from latelearn.errors import SettingsError
from latelearn.formats.labels import Label

Task = Literal["classification", "regression"]
Objective = Literal["mean", "median"]
Backend = Literal["numba", "torch"]
READINGS = ("category", "text", "number", "entity")  # fields of `ModelSpec`


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    """Everything needed to build a model. It is stored with the model's state."""

    name: str = ""  # by default, the task's usual model
    task: Task = "classification"
    objective: Objective = "mean"  # what a regression estimates
    classes: tuple[Label, ...] = ()  # that are known before any label has had them
    seed: int = 0
    backend: Backend = "numba"
    base_features: tuple[str, ...] = ()
    # Features that are read in this way, whatever their values look like.
    category: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    entity: tuple[str, ...] = ()  # features of which each value has a history of its own
    windows: tuple[str, ...] = ()  # of those histories; none for the default ones
    balanced: bool = False
    positive: Label | None = None  # the class that thresholds and ranking scores are about
    threshold: float | None = None
    alert_rate: float | None = None
    amount: str | None = None  # the feature that holds the money at stake
    declines: bool = False  # a flagged row is turned away, so no label can come for it
    explore: float = 0.0  # the share of flagged rows that are let through all the same
    # The model's own settings. Values from the command line are text, and the model converts them.
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not self.name:
            force_setattr(self, "name", "panel" if self.task == "regression" else "skipe-rnn")
        if self.explore:
            force_setattr(self, "declines", True)
        for reading in READINGS:
            names = getattr(self, reading)
            names = [names] if isinstance(names, str) else names
            force_setattr(self, reading, tuple(sorted(set(names))))
        force_setattr(self, "entity", checked_entities(self.entity))
        force_setattr(self, "windows", checked_windows(self.windows))
        if self.windows and not self.entity:
            raise SettingsError("--windows needs --entity")
        named = {reading: set(getattr(self, reading)) for reading in READINGS}
        named["entity"] = set(features_of(self.entity))
        for first, second in combinations(READINGS, 2):
            both = sorted(named[first] & named[second])
            if both and (first, second) != ("category", "entity"):
                raise SettingsError(f"{both[0]!r} is named by both --{first} and --{second}")
        if self.task == "regression" and self.classes:
            raise SettingsError("--classes is for classification")
        if self.task != "regression" and self.objective != "mean":
            raise SettingsError("--objective is for --task regression")
