"""The settings that a user gave, set against those that were stored."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from latelearn.errors import SettingsError
from latelearn.formats.shape import RecordShape
from latelearn.join.limits import FIRST_WAIT, Limits
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec
from latelearn.predicting.decisions import Decisions
from latelearn.predicting.predictor import Predictor, PredictorHeader
from latelearn.storage.model_file import ModelFile, check_trusted, read_model
from latelearn.training.learner import Learner

# These only turn a model's output into a decision, so they may change while the model is kept.
_DECIDING = ("positive", "threshold", "alert_rate", "amount", "declines", "explore")
_APART = ("options", *_DECIDING)


@dataclass(frozen=True, kw_only=True)
class GivenSettings:
    """Only what was given explicitly, by field name. Defaults apply to new state alone."""

    spec: Mapping[str, Any] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    shape: Mapping[str, Any] = field(default_factory=dict)
    load: Path | None = None
    allow_pickle: bool = False
    trusted: tuple[str, ...] = ()  # factories of models, beside that of --model

    def check(self) -> None:
        """Raise what is wrong whatever a checkpoint may hold."""
        Limits(**self.limits)
        Decisions(ModelSpec(**self.spec))
        if "name" in self.spec:
            build(ModelSpec(**self.spec))

    def check_trusted(self, stored: ModelSpec) -> None:
        if stored.name not in self.trusted:
            check_trusted(stored, self.spec.get("name"))

    def new_learner(self) -> Learner:
        """A loaded file's settings hold unless a flag gives another."""
        if self.load is None:
            return Learner(
                Predictor(ModelSpec(**self.spec), allow_pickle=self.allow_pickle),
                Limits(**self.limits),
            )
        model = self._loaded(self.load)
        stored = model.header.limits or Limits()
        limits = self._overriding(stored)
        learner = Learner(
            model.predictor(allow_pickle=self.allow_pickle), limits, model.header.labels
        )
        if model.waiting:
            learner.import_waiting(model.waiting)
        learner.join.loaded_until[:] = model.header.read_until or -math.inf
        return learner

    def new_shape(self) -> RecordShape:
        return RecordShape(**self.shape)

    def model_contradictions(self, stored: ModelSpec) -> list[str]:
        given = {name: value for name, value in self.spec.items() if name not in _APART}
        if found := list(_differences(given, stored)):
            return found
        self.check_trusted(stored)
        if not (options := self.spec.get("options")):
            return []
        # The model itself says what the text of an option means.
        wanted = build(
            msgspec.structs.replace(stored, options=stored.options | options)
        ).spec.options
        return [
            f"the option {name} is {wanted[name]!r}, but was {stored.options.get(name)!r}"
            for name in options
            if wanted[name] != stored.options.get(name)
        ]

    def deciding(self, stored: PredictorHeader) -> PredictorHeader:
        """With the flags' way of deciding. A threshold or an alert rate replaces both."""
        given = {name: self.spec[name] for name in _DECIDING if name in self.spec}
        if given.keys() & {"threshold", "alert_rate"}:
            given = {"threshold": None, "alert_rate": None} | given
        if given.get("declines") is False:
            given["explore"] = 0.0
        elif given.get("explore"):
            given["declines"] = True
        return msgspec.structs.replace(stored, spec=msgspec.structs.replace(stored.spec, **given))

    def other_contradictions(self, limits: Limits, shape: RecordShape) -> list[str]:
        if limits.max_age is None and self.limits.get("max_age") == FIRST_WAIT:
            limits = msgspec.structs.replace(limits, max_age=FIRST_WAIT)  # where it had begun
        return [*_differences(self.limits, limits), *_differences(self.shape, shape)]

    def overriding(self, limits: Limits, shape: RecordShape) -> tuple[Limits, RecordShape]:
        return self._overriding(limits), replace(shape, **self.shape)

    def _overriding(self, limits: Limits) -> Limits:
        return Limits(**msgspec.structs.asdict(limits) | {**self.limits})

    def _loaded(self, path: Path) -> ModelFile:
        model = read_model(path)
        # The seed has done its work in a trained model, and the scenario may want another.
        unseeded = replace(self, spec={k: v for k, v in self.spec.items() if k != "seed"})
        if found := unseeded.model_contradictions(model.header.predictor.spec):
            raise SettingsError(
                f"the flags contradict the model in {path}: {'; '.join(found)}. "
                "Leave them out, or leave out --load"
            )
        predictor = self.deciding(model.header.predictor)
        return model._replace(header=msgspec.structs.replace(model.header, predictor=predictor))


def _differences(given: Mapping[str, Any], stored: object) -> Iterator[str]:
    for name, value in given.items():
        if value != (was := getattr(stored, name)):
            flag = "model" if name == "name" else name.replace("_", "-")
            yield f"--{flag} is {value!r}, but was {was!r}"
