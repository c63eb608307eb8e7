"""The panel as a model: which members it has, in its two stages.

The first stage mixes online classifiers. The second adds a sparse regression, boosted trees and a
discriminant, and makes one calibrated answer of them all. It alone predicts numbers.
"""

import msgspec

from latelearn.errors import SettingsError
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import I32, State, prefixed, section
from latelearn.join.steps import Steps
from latelearn.models.contract import Internals, Member, Model
from latelearn.models.panel.first_stage import OWN, WRAPPED, FirstStage
from latelearn.models.panel.second_stage import MEMBERS, SecondStage
from latelearn.models.spec import ModelSpec, Task

_DEFAULT_MEMBERS = {"classification": (*OWN, *MEMBERS), "regression": ("sparse", "boosted")}
_SECOND = "second_stage"  # the prefix of its stored arrays


class Options(msgspec.Struct, frozen=True):
    members: tuple[str, ...] | str  # text is split at commas


class Panel(Model):
    """Learners of several kinds, whose answers are combined by their recent record."""

    max_features = 2**17
    tasks = ("classification", "regression")

    def __init__(self, spec: ModelSpec) -> None:
        options = {"members": _DEFAULT_MEMBERS[spec.task]} | spec.options
        super().__init__(msgspec.structs.replace(spec, options=options))
        members = _checked(self._read_options(Options).members, spec.task)
        self._first = FirstStage(spec, members) if members - set(MEMBERS) else None
        if self._first:
            self.max_features = min([self.max_features, *self._first.feature_limits])
            self.context_width = self._first.context_width
        has_second = members & set(MEMBERS)
        self._second = SecondStage(spec, members, self.context_width) if has_second else None
        self.context_width += self._second.context_width if self._second else 0
        self.reads_tokens = bool(has_second) and not members & set(WRAPPED)
        self._stages = [stage for stage in (self._first, self._second) if stage]

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        for stage in self._stages:
            stage.run(steps, table, schema)

    def state(self) -> State:
        first = self._first.state() if self._first else {}
        return first | prefixed(_SECOND, self._second.state() if self._second else {})

    def restore(self, state: State, schema: Schema) -> None:
        if self._first:
            self._first.restore(state, schema)
        if self._second:
            self._second.restore(section(_SECOND, state), schema)

    def forget(self, indices: I32) -> None:
        for stage in self._stages:
            stage.forget(indices)

    def internals(self, schema: Schema) -> Internals:
        first = (
            self._first.internals(schema)
            if self._first
            else Internals(hidden_units=0, parameters=0)
        )
        if not self._second:
            return first
        second = self._second.members()
        rest = 1 - sum(member.weight for member in second.values())
        members = {name: Member(m.accuracy, m.weight * rest) for name, m in first.members.items()}
        parameters = first.parameters + self._second.parameters()
        return msgspec.structs.replace(first, parameters=parameters, members=members | second)


def _checked(members: tuple[str, ...] | str, task: Task) -> set[str]:
    names = members.split(",") if isinstance(members, str) else members
    chosen = {name.strip().lower() for name in names} - {""}
    known = [*_DEFAULT_MEMBERS[task], *(WRAPPED if task == "classification" else ())]
    choices = ", ".join(known) + (", which predict numbers" if task == "regression" else "")
    if unknown := sorted(chosen - set(known)):
        raise SettingsError(f"the panel has no member {unknown[0]!r}; choose from {choices}")
    if not chosen:
        raise SettingsError(f"the panel needs at least one member; choose from {choices}")
    return chosen
