"""The upkeep of the panel's first stage: the online classifiers, and their mixture."""

from collections.abc import Collection

import numpy as np

from latelearn.features import scaling
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I32, State, fill, prefixed, section
from latelearn.jit.lanes import WIDTH
from latelearn.jit.shortcut import Shortcut
from latelearn.join.steps import Steps
from latelearn.models.contract import Internals, Member
from latelearn.models.panel import mixture
from latelearn.models.panel.bayes import fitted_bayes, new_bayes
from latelearn.models.panel.change import new_cusum
from latelearn.models.panel.forest import TREES, fitted_forest, new_forest, prune
from latelearn.models.panel.growing import new_tree_scratch
from latelearn.models.panel.inputs import (
    BIAS,
    fitted_inputs,
    forget_inputs,
    most_places,
    new_inputs,
    new_row,
    places_used,
)
from latelearn.models.panel.linear import Linear, fitted_linear, new_linear
from latelearn.models.panel.neighbours import new_query
from latelearn.models.panel.network import (
    HIDDEN_UNITS,
    fitted_networks,
    new_network_scratch,
    new_networks,
)
from latelearn.models.panel.online import Enabled, Online, Scratch, take_steps
from latelearn.models.panel.room import schema_then
from latelearn.models.panel.window import COLUMNS, clear, fitted_window, new_window
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec

OWN = {
    "linear": mixture.LINEAR,
    "network": mixture.NETWORK,
    "bayes": mixture.BAYES,
    "neighbours": mixture.NEIGHBOURS,
    "forest": mixture.FOREST,
}
WRAPPED = ("skipe-rnn", "aux-net", "odl")  # models in their own right
_NONE_WRAPPED = np.zeros((0, 0, 0), np.float32)


class FirstStage:
    """Learners of several kinds, whose probabilities are averaged by their recent record."""

    def __init__(self, spec: ModelSpec, members: Collection[str]) -> None:
        self._seed = spec.seed
        self._enabled = Enabled(*(name in members for name in Enabled._fields))
        self._wrapped = {
            name: build(ModelSpec(name=name, seed=spec.seed, base_features=spec.base_features))
            for name in WRAPPED
            if name in members
        }
        self._experts = {name: list(own) for name, own in OWN.items() if name in members}
        self._experts |= {
            name: [v] for name, v in zip(self._wrapped, mixture.WRAPPED, strict=False)
        }
        self._in_use = np.zeros(mixture.EXPERTS, np.float32)
        self._in_use[np.concatenate(list(self._experts.values()))] = 1
        self.feature_limits = [model.max_features for model in self._wrapped.values()]
        self.context_width = mixture.EXPERTS + sum(m.context_width for m in self._wrapped.values())
        self._learnt = Online(
            np.zeros(1, np.int64),
            *(new_inputs(), new_linear(), new_networks(), new_bayes(), new_window(), new_forest()),
            mixture.new_mixture(self._in_use),
            new_cusum(),
        )
        self._work, self._take_steps = self._new_scratch(0, 0), Shortcut(take_steps)
        self._make_room(Schema())

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        if self._room != (len(schema.columns), len(schema.classes)):
            self._make_room(schema)
        wrapped = self._run_wrapped(steps, table, schema) if self._wrapped else _NONE_WRAPPED
        self._take_steps(self._learnt, self._work, self._enabled, self._seed, steps, table, wrapped)

    def state(self) -> State:
        state = {name: array.copy() for name, array in _by_stored_name(self._trimmed()).items()}
        state |= prefixed("inputs.scaler", scaling.stored(self._learnt.inputs.scaler))
        state["room"] = np.array(self._room)
        for name, model in self._wrapped.items():
            state |= prefixed(name, model.state())
        return state

    def restore(self, state: State, schema: Schema) -> None:
        self._make_room(schema_then(state, schema))
        inputs = self._learnt.inputs
        fill({"inputs.totals": inputs.totals}, state)  # which says how many places are in use
        fill(_by_stored_name(self._trimmed()), state)
        scaler = scaling.restored(section("inputs.scaler", state))
        self._learnt = self._learnt._replace(inputs=inputs._replace(scaler=scaler))
        self._make_room(schema)
        for name, model in self._wrapped.items():
            model.restore(section(name, state), schema)

    def forget(self, indices: I32) -> None:
        for model in self._wrapped.values():
            model.forget(indices)
        learnt, indices = self._learnt, indices[indices < self._room[0]]
        places = learnt.inputs.place[indices]
        for weights in (*learnt.linear, learnt.networks.hidden, learnt.networks.squares):
            weights[places[(places != BIAS) & (places < len(weights))]] = 0
        learnt.bayes.curves[indices] = 0
        forget_inputs(learnt.inputs, indices)
        prune(learnt.forest.trees, learnt.window.column[indices])
        clear(learnt.window, indices)

    def internals(self, schema: Schema) -> Internals:
        wrapped = [model.internals(schema) for model in self._wrapped.values()]
        enabled, places = self._enabled, places_used(self._learnt.inputs)
        classes = len(schema.classes)
        parameters = (
            enabled.linear * WIDTH * places * classes
            + enabled.network * HIDDEN_UNITS * (places + classes)
            + enabled.bayes * 3 * len(schema.columns) * classes
        )
        return Internals(
            hidden_units=enabled.network * HIDDEN_UNITS + sum(m.hidden_units for m in wrapped),
            parameters=parameters + sum(model.parameters for model in wrapped),
            members={name: self._member(experts) for name, experts in self._experts.items()},
        )

    def _member(self, experts: list[int]) -> Member:
        """A member's accuracy is that of its weightiest expert."""
        state = self._learnt.mixture
        leader = experts[state.regret[experts].argmin()]
        accuracy = state.right[leader] / max(state.scored[0], 1)
        return Member(min(1.0, float(accuracy)), float(state.weight[experts].sum()))

    def _trimmed(self) -> Online:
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
        indices, classes = self._room = len(schema.columns), len(schema.classes)
        enabled, places, outputs = self._enabled, most_places(indices), max(2, classes)
        # Spare room takes no memory until it is written, so it is not copied.
        grows = places > len(self._work.row.place) or classes > len(self._work.cast.votes)
        learnt = self._trimmed() if grows else self._learnt
        self._learnt = learnt._replace(
            inputs=fitted_inputs(learnt.inputs, schema),
            linear=fitted_linear(learnt.linear, enabled.linear * places, outputs),
            networks=fitted_networks(learnt.networks, enabled.network * places, outputs),
            bayes=fitted_bayes(learnt.bayes, indices, classes),
            window=fitted_window(learnt.window, indices),
            forest=fitted_forest(learnt.forest, classes),
        )
        self._work = self._new_scratch(indices, outputs)

    def _new_scratch(self, indices: int, classes: int) -> Scratch:
        return Scratch(
            new_row(indices),
            np.zeros(COLUMNS, np.float32),
            new_network_scratch(classes),
            new_query(),
            new_tree_scratch(TREES, classes),
            mixture.new_votes(self._in_use, classes),
        )

    def _run_wrapped(self, steps: Steps, table: Table, schema: Schema) -> F32:
        """Each model sees a table of its own, of which only the steps' rows are ever touched."""
        probabilities = np.zeros((len(self._wrapped), *table.probabilities.shape), np.float32)
        first = mixture.EXPERTS
        for model, own in zip(self._wrapped.values(), probabilities, strict=True):
            part = slice(first, first + model.context_width)
            context = np.zeros((len(table.context), model.context_width), np.float32)
            context[steps.row] = table.context[steps.row, part]
            model.run(steps, table._replace(context=context, probabilities=own), schema)
            table.context[steps.row, part] = context[steps.row]
            first = part.stop
        return probabilities


def _by_stored_name(learnt: Online) -> State:
    """These names are part of the stored format."""
    return {
        "classes": learnt.classes,
        "inputs.recent": learnt.inputs.recent,
        "inputs.changes": learnt.inputs.changes,
        "inputs.place": learnt.inputs.place,
        "inputs.totals": learnt.inputs.totals,
        "linear.weights": learnt.linear.weights,
        "linear.squares": learnt.linear.squares,
        "networks.hidden": learnt.networks.hidden,
        "networks.squares": learnt.networks.squares,
        "networks.output": learnt.networks.output,
        "networks.output_squares": learnt.networks.output_squares,
        "bayes.curves": learnt.bayes.curves,
        "bayes.classes": learnt.bayes.classes,
        "window.values": learnt.window.values,
        "window.label": learnt.window.label,
        "window.column": learnt.window.column,
        "window.slot": learnt.window.indices,
        "window.origin": learnt.window.origin,
        "window.latest": learnt.window.latest,
        "window.importance": learnt.window.importance,
        "window.totals": learnt.window.totals,
        "forest.trees.column": learnt.forest.trees.column,
        "forest.trees.threshold": learnt.forest.trees.threshold,
        "forest.trees.left": learnt.forest.trees.left,
        "forest.trees.depth": learnt.forest.trees.depth,
        "forest.trees.shares": learnt.forest.trees.shares,
        "forest.grown": learnt.forest.grown,
        "forest.latest": learnt.forest.latest,
        "mixture.weight": learnt.mixture.weight,
        "mixture.regret": learnt.mixture.regret,
        "mixture.right": learnt.mixture.right,
        "mixture.scored": learnt.mixture.scored,
        "cusum.sums": learnt.cusum.sums,
        "cusum.positions": learnt.cusum.positions,
    }
