"""All that SkipE-RNN has learnt, as the compiled model and its twin both hold it."""

from typing import NamedTuple

import numpy as np

from latelearn.features import scaling
from latelearn.features.schema import Schema
from latelearn.jit.arrays import F32, F64, I64, capacity, enlarged
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn.inputs import reading, trends
from latelearn.models.skipe_rnn.inputs.flags import Flags, new_flags
from latelearn.models.skipe_rnn.inputs.reading import LANES, input_count
from latelearn.models.skipe_rnn.options import MAX_UNITS
from latelearn.models.skipe_rnn.paper import mapping, structure
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.tracking import tracker
from latelearn.models.skipe_rnn.weights import COPIES, Sizes, Weights, new_weights

# Learnt.counts
WIDTH = 0  # indices observed
CLASSES = 1
ROWS = 2  # observed
LABELS = 3
UPDATES = 4  # of the network, on true and lent labels alike
SILENCE = 5  # rows since the latest label
NEW_LABELS = 6  # since the tracker last tried to start
NEXT_TRY = 7  # the row before which only a long silence makes it try again
MODE = 8
LENT_CHECKED = 9
LENT_RIGHT = 10
# The tracker's MODE: not running, following the rows, or following them and giving the answers.
IDLE, FOLLOWING, ANSWERING = range(3)

# Learnt.means
SQUARED_LENGTH = 0  # 1 + ‖x‖²
LAG = 1  # updates between a row's prediction and its label
NETWORK_ERROR = 2
LENT_ERROR = 3
TRACKER_LEAD = 4  # how many more labels the tracker has had right than the network
RATE = 0.005  # at which the means fade


class Learnt(NamedTuple):
    counts: I64
    means: F64
    gains: F32  # of the skip connection: for the lent label, and for the latest
    scaler: scaling.Scaler
    flags: Flags
    trend: trends.Trend
    autoencoder: mapping.Autoencoder
    memory: mapping.Memory
    tracker: tracker.Tracker
    weights: Weights
    structure: structure.Structure


def new_learnt(seed: int) -> Learnt:
    return Learnt(
        np.zeros(LENT_RIGHT + 1, np.int64),
        np.zeros(TRACKER_LEAD + 1),
        np.zeros(2, np.float32),
        scaling.new_scaler(),
        new_flags(),
        trends.new_trend(),
        mapping.new_autoencoder(seed),
        mapping.new_memory(),
        tracker.new_tracker(),
        new_weights(),
        structure.new_structure(),
    )


def resized(learnt: Learnt, schema: Schema) -> Learnt:
    """`learnt`, enlarged for every index and class of the schema."""
    indices, classes = capacity(len(schema.columns)), capacity(len(schema.classes))
    weights = learnt.weights
    return learnt._replace(
        tracker=tracker.resized(learnt.tracker, indices, classes),
        scaler=scaling.fitted(learnt.scaler, schema),
        flags=Flags(*(enlarged(array, indices) for array in learnt.flags)),
        trend=trends.resized(learnt.trend, input_count(indices), indices, classes),
        structure=learnt.structure._replace(expected=enlarged(learnt.structure.expected, classes)),
        weights=weights._replace(
            hidden=enlarged(weights.hidden, COPIES, MAX_UNITS, input_count(indices)),
            output=enlarged(weights.output, COPIES, MAX_UNITS, classes),
            output_bias=enlarged(weights.output_bias, COPIES, classes),
        ),
    )


@inlined
def lanes_of(learnt: Learnt) -> int:
    """The lanes of the sketch that are in use."""
    lanes: int = max(1, min(learnt.counts[WIDTH], LANES))
    return lanes


@inlined
def sizes_of(learnt: Learnt) -> Sizes:
    width, classes = learnt.counts[WIDTH], learnt.counts[CLASSES]
    return Sizes(learnt.structure.counts[UNITS], reading.padded(width), classes)
