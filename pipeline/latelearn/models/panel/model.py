"""The panel as a model: it assembles the members that were chosen, and what they need.

The online classifiers vote in a mixture. That and the other members vote in the stack, which makes
one calibrated answer of them all.
"""

from itertools import chain

import msgspec
import numpy as np

from latelearn.errors import SettingsError
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import (
    ANY_COUNT,
    F32,
    I32,
    State,
    capacity,
    check_range,
    fill,
    prefixed,
    section,
)
from latelearn.jit.indirect import Linker
from latelearn.jit.shortcut import Shortcut
from latelearn.join.steps import Steps
from latelearn.models.contract import Internals, Model, Standing
from latelearn.models.panel.combiners.mixture import Mixture
from latelearn.models.panel.combiners.stack import Stack
from latelearn.models.panel.contexts import layout_of, unpacked, width_for
from latelearn.models.panel.loop import ANY_STEP, PHASES, Calls, Contexts, take_steps
from latelearn.models.panel.members import MEMBERS
from latelearn.models.panel.part import SERIAL, Assembly, Part, Sizes
from latelearn.models.panel.shared.compression import Compression
from latelearn.models.panel.shared.refits import Refitted
from latelearn.models.spec import ModelSpec, Task


class Options(msgspec.Struct, frozen=True):
    members: tuple[str, ...] | str  # text is split at commas


class Panel(Model):
    """Learners of several kinds, whose answers are combined by their recent record."""

    tasks = ("classification", "regression")
    _calls: Calls | None  # None while they must be linked anew

    def __init__(self, spec: ModelSpec) -> None:
        defaults = [name for name in _members_for(spec.task) if MEMBERS[name].is_default]
        options = {"members": defaults} | spec.options
        super().__init__(msgspec.structs.replace(spec, options=options))
        self._panel = panel = Assembly(spec)
        names = _checked(self._read_options(Options).members, spec.task)
        self._members = members = [MEMBERS[name](panel, name) for name in names]
        mixed = [member for member in members if member.share is None]
        stacked = [member for member in members if member.share is not None]
        self._mixture = Mixture(panel, "mixture", mixed) if mixed else None
        stack = Stack(panel, "stack", stacked, self._mixture) if stacked else None
        self._combiners: list[Part] = [each for each in (self._mixture, stack) if each]
        self._parts: list[Part] = [*panel.shared.values(), *members, *self._combiners]
        self.context_width = SERIAL + 1
        for part in self._parts:
            part.first_context = self.context_width
            self.context_width += part.context_width
        self._layout = layout_of(self._parts, self.context_width)
        self._in_hand = np.zeros(self.context_width, np.float32)
        self.max_features = min(member.max_features for member in members)
        self.reads_tokens = any(member.reads_tokens for member in members)
        self.reads_tokens &= not any(member.needs_encodings for member in members)
        self._compression = Compression() if spec.objective == "median" else None
        self._take_steps = Shortcut(take_steps)
        self._linker = Linker(ANY_STEP)
        self._resize(Sizes())

    def context_width_for(self, classes: int, tokens: int) -> int:
        return width_for(self._layout, classes, tokens)

    def rehearse(self) -> None:
        for member in self._members:
            if isinstance(member, Refitted):
                member.rehearse()

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        if self._compression:
            steps, scales = self._compression.compressed(steps)
            self._run(steps, table, schema)
            self._compression.expand(steps, table, scales)
        else:
            self._run(steps, table, schema)

    def _run(self, steps: Steps, table: Table, schema: Schema) -> None:
        indices, classes = capacity(len(schema.columns)), max(2, len(schema.classes))
        if (indices, classes) != self._sizes[:2]:
            self._resize(Sizes(indices, classes, self._sizes.tokens))
        if sum(part.begin(steps, table, schema) for part in self._parts):
            self._calls = None
        step, counts = 0, self._panel.counts
        contexts = Contexts(self._layout, table.context.view(np.uint8), self._in_hand)
        while step < len(steps.kind):
            calls, tokens = self._link() if self._calls is None else self._calls, self._sizes.tokens
            settings = counts, tokens, int(self._panel.is_regression)
            step = self._take_steps(calls, *settings, steps, table, contexts, step)
            if step < len(steps.kind):
                row = steps.row[step]
                if (needed := int(table.token_start[row + 1] - table.token_start[row])) > tokens:
                    self._resize(self._sizes._replace(tokens=2 * needed))
            for part in self._parts:
                if part.attend():
                    self._calls = None

    def state(self) -> State:
        state = {"sizes": np.array(self._sizes[:2]), "counts": self._panel.counts.copy()}
        for part in self._parts:
            state |= prefixed(part.name, part.state())
        if self._compression:
            state |= prefixed("compression", self._compression.state())
        return state

    def restore(self, state: State, schema: Schema) -> None:
        sizes, panel = np.zeros(2, np.int64), self._panel
        fill({"sizes": sizes, "counts": panel.counts}, state)
        indices, classes = sizes.tolist()  # the schema may have grown since
        check_range("sizes", indices, capacity(len(schema.columns)) + 1)
        check_range("sizes", classes, max(2, len(schema.classes)) + 1, 2)
        check_range("counts", panel.counts, ANY_COUNT)
        check_range("counts", panel.classes, max(len(schema.classes), panel.is_regression) + 1)
        self._resize(Sizes(indices, classes))
        if self._compression:
            self._compression.restore(section("compression", state))
        for part in self._parts:
            try:
                part.restore(section(part.name, state), schema)
            except (KeyError, ValueError) as error:
                raise ValueError(f"in its {part.name}, {error}") from error

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        contexts = unpacked(self._layout, contexts)
        for part in self._parts:
            part.check_contexts(contexts[:, part.first_context :], schema)

    def forget(self, indices: I32) -> None:
        for part in reversed(self._parts):  # a member may ask a shared part where an index was
            part.forget(indices[indices < self._sizes.indices])

    def internals(self, schema: Schema) -> Internals:
        members = self._members
        standings = {member.name: member.combiner.standing(member) for member in members}
        rest = 1 - sum(standings[m.name].weight for m in members if m.share is not None)
        for member in members:
            if member.share is None:
                own = standings[member.name]
                standings[member.name] = Standing(own.accuracy, own.weight * rest)
        parameters, hidden_units = np.sum([m.size(schema) for m in members], axis=0).tolist()
        return Internals(
            hidden_units=hidden_units,
            parameters=parameters,
            members={name: each for name, each in standings.items() if each.weight},
        )

    def _resize(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._calls = None
        for part in self._parts:
            part.resize(sizes)

    def _link(self) -> Calls:
        combiners_first = sorted(self._parts, key=lambda part: part not in self._combiners)
        calls = {part: part.calls() for part in self._parts}
        orders = self._parts, self._parts, combiners_first
        phases = [
            [(part, calls[part][phase]) for part in order if phase in calls[part]]
            for phase, order in zip(PHASES, orders, strict=True)
        ]
        parts, in_turn = zip(*chain(*phases), strict=True)
        mixture = self._mixture
        places = {member: i for i, member in enumerate(mixture.members if mixture else [])}
        self._calls = Calls(
            self._linker.link(in_turn),
            np.cumsum([0, *map(len, phases)]),
            np.array([places.get(part, -1) for part in parts]),
            mixture.learnt.idle if mixture else np.zeros(0, np.int64),
        )
        return self._calls


def _members_for(task: Task) -> list[str]:
    return [name for name, kind in MEMBERS.items() if task in kind.tasks]


def _checked(members: tuple[str, ...] | str, task: Task) -> list[str]:
    """In the order of their votes."""
    names = members.split(",") if isinstance(members, str) else members
    chosen, known = {name.strip().lower() for name in names} - {""}, _members_for(task)
    choices = ", ".join(known) + (", which predict numbers" if task == "regression" else "")
    if unknown := sorted(chosen - set(known)):
        raise SettingsError(f"the panel has no member {unknown[0]!r}; choose from {choices}")
    if not chosen:
        raise SettingsError(f"the panel needs at least one member; choose from {choices}")
    return [name for name in known if name in chosen]
