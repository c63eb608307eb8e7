"""The panel as a model: who sits on it, and the upkeep of their state."""

import msgspec
import numpy as np

from latelearn.core.arrays import F32, State, from_state, prefixed, section, shapes, to_state
from latelearn.core.errors import SettingsError
from latelearn.core.lanes import WIDTH
from latelearn.models.contract import Internals, Member, Model, Schema, Steps, Table
from latelearn.models.panel import votes
from latelearn.models.panel.bayes import fitted_bayes, new_bayes
from latelearn.models.panel.change import new_watch
from latelearn.models.panel.forest import TREES, fitted_forest, new_forest
from latelearn.models.panel.growing import new_bench
from latelearn.models.panel.inputs import (
    fitted_inputs,
    most_places,
    new_inputs,
    new_row,
    places_used,
)
from latelearn.models.panel.linear import Linear, fitted_linear, new_linear
from latelearn.models.panel.memory import COLUMNS, fitted_memory, new_memory
from latelearn.models.panel.neighbours import new_query
from latelearn.models.panel.network import HIDDEN_UNITS, fitted_networks, new_networks, new_pass
from latelearn.models.panel.steps import Learnt, Scratch, Seats, take_steps
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec

_OWN = {
    "linear": votes.LINEAR,
    "network": votes.NETWORK,
    "bayes": votes.BAYES,
    "neighbours": votes.NEIGHBOURS,
    "forest": votes.FOREST,
}
_GUESTS = ("skipe-rnn", "aux-net", "odl")  # models in their own right
_NO_GUESTS = np.zeros((0, 0, 0), np.float32)


class Options(msgspec.Struct, frozen=True):
    members: tuple[str, ...] | str = tuple(_OWN)  # text is split at commas


class Panel(Model):
    """Learners of several kinds, whose probabilities are averaged by their recent record."""

    max_slots = 2**17

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        members = _checked(self._read_options(Options).members)
        self._seats = Seats(*(name in members for name in Seats._fields))
        self._guests = {
            name: build(ModelSpec(name=name, seed=spec.seed, base_features=spec.base_features))
            for name in _GUESTS
            if name in members
        }
        self._voices = {name: list(own) for name, own in _OWN.items() if name in members}
        self._voices |= {name: [v] for name, v in zip(self._guests, votes.GUESTS, strict=False)}
        self._seated = np.zeros(votes.VOICES, np.float32)
        self._seated[np.concatenate(list(self._voices.values()))] = 1
        self.max_slots = min([self.max_slots, *(g.max_slots for g in self._guests.values())])
        self.memo_width = votes.VOICES + sum(g.memo_width for g in self._guests.values())
        self._learnt = Learnt(
            np.zeros(1, np.int64),
            *(new_inputs(), new_linear(), new_networks(), new_bayes(), new_memory(), new_forest()),
            votes.new_weighing(self._seated),
            new_watch(),
        )
        self._work = self._new_scratch(0, 0)
        self._make_room(Schema())

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        if self._room != (len(schema.columns), len(schema.classes)):
            self._make_room(schema)
        guests = self._run_guests(steps, table, schema) if self._guests else _NO_GUESTS
        take_steps(self._learnt, self._work, self._seats, self.spec.seed, steps, table, guests)

    def state(self) -> State:
        state = to_state(self._trimmed())
        for name, guest in self._guests.items():
            state |= prefixed(name, guest.state())
        return state

    def restore(self, state: State, schema: Schema) -> None:
        self._make_room(schema)
        self._learnt = from_state(new := self._learnt, state)
        self._make_room(schema)
        if shapes(self._learnt) != shapes(new):
            raise ValueError("an array has the wrong shape")
        for name, guest in self._guests.items():
            guest.restore(section(name, state), schema)

    def internals(self, schema: Schema) -> Internals:
        guests = [guest.internals(schema) for guest in self._guests.values()]
        seats, places, classes = self._seats, places_used(self._learnt.inputs), len(schema.classes)
        parameters = (
            seats.linear * WIDTH * places * classes
            + seats.network * HIDDEN_UNITS * (places + classes)
            + seats.bayes * 3 * len(schema.columns) * classes
        )
        return Internals(
            hidden_units=seats.network * HIDDEN_UNITS + sum(g.hidden_units for g in guests),
            parameters=parameters + sum(guest.parameters for guest in guests),
            members={name: self._standing(voices) for name, voices in self._voices.items()},
        )

    def _standing(self, voices: list[int]) -> Member:
        """A member's accuracy is that of its weightiest voice."""
        weighing = self._learnt.weighing
        leader = voices[weighing.regret[voices].argmin()]
        accuracy = weighing.right[leader] / max(weighing.judged[0], 1)
        return Member(min(1.0, float(accuracy)), float(weighing.weight[voices].sum()))

    def _trimmed(self) -> Learnt:
        """Without the room that is kept for inputs yet to come."""
        learnt, used = self._learnt, slice(places_used(self._learnt.inputs))
        networks = learnt.networks
        return learnt._replace(
            linear=Linear(*(array[used] for array in learnt.linear)),
            networks=networks._replace(
                hidden=networks.hidden[used], squares=networks.squares[used]
            ),
        )

    def _make_room(self, schema: Schema) -> None:
        slots, classes = self._room = len(schema.columns), len(schema.classes)
        seats, places = self._seats, most_places(slots)
        # Spare room takes no memory until it is written, so it is not copied.
        grows = places > len(self._work.row.place) or classes > len(self._work.ballot.votes)
        learnt = self._trimmed() if grows else self._learnt
        self._learnt = learnt._replace(
            inputs=fitted_inputs(learnt.inputs, schema),
            linear=fitted_linear(learnt.linear, seats.linear * places, classes),
            networks=fitted_networks(learnt.networks, seats.network * places, classes),
            bayes=fitted_bayes(learnt.bayes, slots, classes),
            memory=fitted_memory(learnt.memory, slots),
            forest=fitted_forest(learnt.forest, classes),
        )
        self._work = self._new_scratch(slots, classes)

    def _new_scratch(self, slots: int, classes: int) -> Scratch:
        return Scratch(
            new_row(slots),
            np.zeros(COLUMNS, np.float32),
            new_pass(classes),
            new_query(),
            new_bench(TREES, classes),
            votes.new_ballot(self._seated, classes),
        )

    def _run_guests(self, steps: Steps, table: Table, schema: Schema) -> F32:
        """Each guest sees a table of its own, of which only the steps' rows are ever touched."""
        probabilities = np.zeros((len(self._guests), *table.probabilities.shape), np.float32)
        first = votes.VOICES
        for guest, own in zip(self._guests.values(), probabilities, strict=True):
            part = slice(first, first + guest.memo_width)
            memo = np.zeros((len(table.memo), guest.memo_width), np.float32)
            memo[steps.row] = table.memo[steps.row, part]
            guest.run(steps, table._replace(memo=memo, probabilities=own), schema)
            table.memo[steps.row, part] = memo[steps.row]
            first = part.stop
        return probabilities


def _checked(members: tuple[str, ...] | str) -> set[str]:
    names = members.split(",") if isinstance(members, str) else members
    chosen = {name.strip().lower() for name in names} - {""}
    choices = ", ".join([*_OWN, *_GUESTS])
    if unknown := sorted(chosen - {*_OWN, *_GUESTS}):
        raise SettingsError(f"the panel has no member {unknown[0]!r}; choose from {choices}")
    if not chosen:
        raise SettingsError(f"the panel needs at least one member; choose from {choices}")
    return chosen
