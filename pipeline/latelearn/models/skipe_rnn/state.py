"""All that SkipE-RNN has learnt. The compiled model and its twin store the same arrays."""

from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import (
    F32,
    F64,
    I64,
    State,
    capacity,
    enlarged,
    from_state,
    shapes,
    to_state,
)
from latelearn.models.contract import Internals, Model, Schema
from latelearn.models.scaling import Scaler, fitted, new_scaler
from latelearn.models.skipe_rnn.additions import inputs
from latelearn.models.skipe_rnn.additions.inputs import LANES, TRENDS, input_count
from latelearn.models.skipe_rnn.options import MAX_UNITS, Options, settings_of
from latelearn.models.skipe_rnn.paper import mapping, network, structure
from latelearn.models.skipe_rnn.paper.network import COPIES
from latelearn.models.skipe_rnn.paper.structure import GROWN, PRUNED, UNITS
from latelearn.models.skipe_rnn.tracking import tracker
from latelearn.models.spec import ModelSpec

# Learnt.counts
WIDTH = 0  # slots observed
CLASSES = 1
ROWS = 2  # observed
LABELS = 3
UPDATES = 4  # of the network, on true and lent labels alike
SILENCE = 5  # rows since the latest label
UNSPENT = 6  # labels since the tracker last tried to start
NEXT_TRY = 7  # the row before which only a long silence makes it try again
MODE = 8
LENT_CHECKED = 9
LENT_RIGHT = 10
# The tracker's MODE: not running, following the rows, or following them and giving the answers.
IDLE, WATCHING, LEADING = range(3)

# Learnt.means, which all fade
ENERGY = 0  # 1 + ‖x‖²
LAG = 1  # updates between a row's prediction and its label
NETWORK_ERROR = 2
LENT_ERROR = 3
CREDIT = 4  # how many more labels the tracker has had right than the network

# A row's memo, after its trends. Classes are stored plus one, so that 0 is none.
LENT = TRENDS
LATEST = TRENDS + 1  # the latest true label
RECENCY = TRENDS + 2  # of that label: 1 if no row came between
GUESS = TRENDS + 3  # the network's
ROWS_THEN = TRENDS + 4
UPDATES_THEN = TRENDS + 5
MODE_THEN = TRENDS + 6
CLOCK = 2**24 - 1  # counts are masked with this, to fit a float32


class Learnt(NamedTuple):
    counts: I64
    means: F64
    gains: F32  # of the skip connection: for the lent label, and for the latest
    scaler: Scaler
    trend: inputs.Trend
    autoencoder: mapping.Autoencoder
    memory: mapping.Memory
    tracker: tracker.Tracker
    weights: network.Weights
    structure: structure.Structure


class StoredSkipERNN(Model):
    """The upkeep of the arrays, without the arithmetic."""

    max_slots = 4096
    memo_width = MODE_THEN + 1

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._settings = settings_of(self._read_options(Options), spec.seed)
        self._learnt = Learnt(
            np.zeros(LENT_RIGHT + 1, np.int64),
            np.zeros(CREDIT + 1),
            np.zeros(2, np.float32),
            new_scaler(),
            inputs.new_trend(),
            mapping.new_autoencoder(self._settings.seed),
            mapping.new_memory(),
            tracker.new_tracker(),
            network.new_weights(),
            structure.new_structure(),
        )
        self._room = (-1, -1)

    def state(self) -> State:
        learnt = self._learnt
        units, (width, classes) = learnt.structure.counts[UNITS], learnt.counts[[WIDTH, CLASSES]]
        hidden, hidden_bias, norm, output, output_bias = learnt.weights
        weights = network.Weights(
            hidden[:, :units, : TRENDS + width],
            hidden_bias[:, :units],
            norm[:, :units],
            output[:, :units, :classes],
            output_bias[:, :classes],
        )
        memory = learnt.memory._replace(sketch=learnt.memory.sketch[:width])
        return to_state(learnt._replace(weights=weights, memory=memory))

    def restore(self, state: State, schema: Schema) -> None:
        self._make_room(schema)
        self._learnt, self._room = from_state(new := self._learnt, state), (-1, -1)
        self._make_room(schema)
        counts = self._learnt.counts
        # The kernels check no index, so these checks stand between a wrong file and a crash.
        if (
            shapes(self._learnt) != shapes(new)
            or not 0 <= counts[WIDTH] <= len(schema.columns)
            or not 0 <= counts[CLASSES] <= len(schema.classes)
            or not 0 <= self._learnt.structure.counts[UNITS] <= MAX_UNITS
        ):
            raise ValueError("they were made for other features or classes")

    def internals(self, schema: Schema) -> Internals:
        counts, changes = self._learnt.counts.tolist(), self._learnt.structure.counts.tolist()
        width, classes, units = counts[WIDTH], counts[CLASSES], changes[UNITS]
        fan_in = width + min(width, TRENDS) * self._settings.trends
        return Internals(
            hidden_units=units,
            parameters=units * (fan_in + 1 + classes) + classes + 2 * self._settings.skip,
            units_grown=changes[GROWN],
            units_pruned=changes[PRUNED],
            lent_checked=counts[LENT_CHECKED],
            lent_right=counts[LENT_RIGHT],
        )

    def _make_room(self, schema: Schema) -> bool:
        """Returns whether the schema has grown since the last call."""
        room = len(schema.columns), len(schema.classes)
        if room == self._room:
            return False
        self._room, learnt, classes = room, self._learnt, capacity(room[1])
        hidden, hidden_bias, norm, output, output_bias = learnt.weights
        origin, scale = (enlarged(a, capacity(room[0])) for a in learnt.tracker[:2])
        self._learnt = learnt._replace(
            tracker=learnt.tracker._replace(origin=origin, scale=scale),
            scaler=fitted(learnt.scaler, schema),
            memory=learnt.memory._replace(sketch=enlarged(learnt.memory.sketch, LANES)),
            structure=learnt.structure._replace(
                expected=enlarged(learnt.structure.expected, classes)
            ),
            weights=network.Weights(
                enlarged(hidden, COPIES, MAX_UNITS, input_count(capacity(room[0]))),
                enlarged(hidden_bias, COPIES, MAX_UNITS),
                enlarged(norm, COPIES, MAX_UNITS),
                enlarged(output, COPIES, MAX_UNITS, classes),
                enlarged(output_bias, COPIES, classes),
            ),
        )
        return True
