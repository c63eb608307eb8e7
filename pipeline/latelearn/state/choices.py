"""The settings that a user gave, set against those that were stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from latelearn.core.errors import SettingsError
from latelearn.join.limits import Limits
from latelearn.learner import Learner
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec
from latelearn.predictor import Predictor
from latelearn.records.shape import RecordShape
from latelearn.state.model_file import check_trusted, read_model


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Only what was given explicitly, by field name. Defaults apply to new state alone."""

    spec: Mapping[str, Any] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    shape: Mapping[str, Any] = field(default_factory=dict)
    load: Path | None = None
    allow_pickle: bool = False

    def check(self) -> None:
        """Raise what is wrong whatever a checkpoint may hold."""
        Limits(**self.limits)
        if "name" in self.spec:
            build(ModelSpec(**self.spec))

    def new_learner(self) -> Learner:
        return Learner(self._new_predictor(), Limits(**self.limits))

    def new_shape(self) -> RecordShape:
        return RecordShape(**self.shape)

    def model_contradictions(self, stored: ModelSpec) -> list[str]:
        given = {name: value for name, value in self.spec.items() if name != "options"}
        if found := list(_differences(given, stored)):
            return found
        check_trusted(stored, self.spec.get("name"))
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

    def other_contradictions(self, limits: Limits, shape: RecordShape) -> list[str]:
        return [*_differences(self.limits, limits), *_differences(self.shape, shape)]

    def overriding(self, limits: Limits, shape: RecordShape) -> tuple[Limits, RecordShape]:
        return Limits(**msgspec.structs.asdict(limits) | {**self.limits}), replace(
            shape, **self.shape
        )

    def _new_predictor(self) -> Predictor:
        if self.load is None:
            return Predictor(ModelSpec(**self.spec), allow_pickle=self.allow_pickle)
        header, arrays = read_model(self.load)
        # The seed has done its work in a trained model, and the scenario may want another.
        unseeded = replace(self, spec={k: v for k, v in self.spec.items() if k != "seed"})
        if found := unseeded.model_contradictions(header.spec):
            raise SettingsError(
                f"the flags contradict the model in {self.load}: {'; '.join(found)}. "
                "Leave them out, or leave out --load"
            )
        return Predictor.restored(header, arrays, allow_pickle=self.allow_pickle)


def _differences(given: Mapping[str, Any], stored: object) -> Iterator[str]:
    for name, value in given.items():
        if value != (was := getattr(stored, name)):
            flag = "model" if name == "name" else name.replace("_", "-")
            yield f"--{flag} is {value!r}, but was {was!r}"
