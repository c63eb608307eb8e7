"""The names that SkipE-RNN's arrays are stored under. They are part of the file format."""

import numpy as np

from latelearn.features import scaling
from latelearn.features.schema import Schema
from latelearn.jit.arrays import ANY_COUNT, Array, State, check_range, fill, prefixed, section
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.context import TRENDS
from latelearn.models.skipe_rnn.inputs.reading import LANES, input_count
from latelearn.models.skipe_rnn.options import MAX_UNITS
from latelearn.models.skipe_rnn.paper import structure
from latelearn.models.skipe_rnn.paper.structure import GROWN, PRUNED, UNITS
from latelearn.models.skipe_rnn.state import Learnt, new_learnt, resized
from latelearn.models.skipe_rnn.tracking import drift
from latelearn.models.skipe_rnn.tracking.mixtures import MAX_COMPONENTS
from latelearn.models.skipe_rnn.tracking.tracker import Tracker


def stored(learnt: Learnt) -> State:
    parts = {name: part.copy() for name, part in (_totals(learnt) | _arrays(learnt)).items()}
    return parts | prefixed("scaler", scaling.stored(learnt.scaler))


def restored(state: State, schema: Schema) -> Learnt:
    learnt = resized(new_learnt(0), schema)
    fill(_totals(learnt), state)
    counts, tracked = learnt.counts, learnt.tracker
    check_range("indices", counts[at.WIDTH], len(schema.columns) + 1)
    check_range("classes", counts[at.CLASSES], len(schema.classes) + 1)
    check_range("counts", np.delete(counts, at.NEW_LABELS), ANY_COUNT)
    check_range("tracking.new_labels", counts[at.NEW_LABELS], counts[at.LABELS] + 1, -ANY_COUNT)
    check_range("network.units", learnt.structure.counts[UNITS], MAX_UNITS + 1)
    sizes = *tracked.mixtures.size, tracked.histogram.counts[drift.CELLS]
    check_range("tracking.sizes", sizes, MAX_COMPONENTS + 1)
    fill(_arrays(learnt), state)
    check_range("mapping.labels", learnt.memory.label, max(1, counts[at.CLASSES]))
    check_range("tracking.labels", tracked.mixtures.label, max(1, counts[at.CLASSES]))
    check_range("trends.source", learnt.trend.source, len(learnt.trend.level))
    scaler = scaling.fitted(scaling.restored(section("scaler", state)), schema)
    check_range("scaler", len(scaler.seen), len(learnt.scaler.seen) + 1)
    return learnt._replace(scaler=scaler)


def _totals(learnt: Learnt) -> State:
    """Views of the single numbers, some of which give the arrays' sizes."""
    counts, means, changes = learnt.counts, learnt.means, learnt.structure.counts
    places: dict[str, tuple[Array, int]] = {
        "indices": (counts, at.WIDTH),
        "classes": (counts, at.CLASSES),
        "rows": (counts, at.ROWS),
        "labels": (counts, at.LABELS),
        "rows_since_label": (counts, at.SILENCE),
        "network.updates": (counts, at.UPDATES),
        "network.units": (changes, UNITS),
        "network.error": (means, at.NETWORK_ERROR),
        "network.squared_length": (means, at.SQUARED_LENGTH),
        "network.label_lag": (means, at.LAG),
        "structure.grown": (changes, GROWN),
        "structure.pruned": (changes, PRUNED),
        "structure.labels_since_change": (changes, structure.SINCE_CHANGE),
        "structure.spare_unit_labels": (changes, structure.SPARE_UNIT_LABELS),
        "mapping.checked": (counts, at.LENT_CHECKED),
        "mapping.right": (counts, at.LENT_RIGHT),
        "mapping.error": (means, at.LENT_ERROR),
        "tracking.mode": (counts, at.MODE),
        "tracking.new_labels": (counts, at.NEW_LABELS),
        "tracking.next_try": (counts, at.NEXT_TRY),
        "tracking.lead": (means, at.TRACKER_LEAD),
        "tracking.cells": (learnt.tracker.histogram.counts, drift.CELLS),
        "tracking.rows_counted": (learnt.tracker.histogram.counts, drift.ROWS),
    }
    totals = {name: array[place : place + 1] for name, (array, place) in places.items()}
    return totals | {"tracking.sizes": learnt.tracker.mixtures.size}


def _arrays(learnt: Learnt) -> State:
    """Views of the parts of the arrays that are in use."""
    units, (width, classes) = learnt.structure.counts[UNITS], learnt.counts[[at.WIDTH, at.CLASSES]]
    weights, coder, flags, trend = learnt.weights, learnt.autoencoder, learnt.flags, learnt.trend
    own: State = {
        "network.hidden_weights": weights.hidden[:, :units, : TRENDS + width],
        "network.hidden_bias": weights.hidden_bias[:, :units],
        "network.hidden_norm": weights.norm[:, :units],
        "network.output_weights": weights.output[:, :units, :classes],
        "network.output_bias": weights.output_bias[:, :classes],
        "network.skip_gains": learnt.gains,
        "structure.bias_and_variance": learnt.structure.errors,
        "structure.expected": learnt.structure.expected[:classes],
        "structure.activity": learnt.structure.activity[:units],
        "mapping.encoder": coder.encoder,
        "mapping.code_bias": coder.code_bias,
        "mapping.decoder": coder.decoder,
        "mapping.output_bias": coder.output_bias,
        "mapping.rows": learnt.memory.sketch[:width],
        "mapping.labels": learnt.memory.label,
        "flags.rows": flags.seen[:width],
        "flags.usual": flags.usual[:width],
        "flags.votes": flags.votes[:width],
        "flags.offset": flags.offset[:width],
        "trends.source": trend.source,
        "trends.since": trend.since,
        "trends.level": trend.level[: input_count(width)],
        "trends.spread": trend.spread[: input_count(width)],
        "trends.extent": trend.extent[: input_count(width)],
        "trends.sampled": trend.sampled[:width, :classes],
    }
    return own | prefixed("tracking", _tracking(learnt.tracker, width, classes))


def _tracking(tracked: Tracker, width: int, classes: int) -> State:
    mixtures, histogram = tracked.mixtures, tracked.histogram
    size = mixtures.size.max()
    return {
        "recent_rows": tracked.recent[: width if width <= LANES else 0],
        "origin": tracked.origin[:width],
        "scale": tracked.scale[:width],
        "zero_if_absent": tracked.zero_if_absent,
        "variances": mixtures.variance,
        "means": mixtures.mean[:, :size],
        "velocities": mixtures.velocity[:, :size],
        "labels": mixtures.label[:, :size],
        "weights": mixtures.weight[:, :size],
        "spreads": mixtures.spread[:, :size],
        "class_shares": mixtures.share[:classes],
        "recent_class_shares": tracked.recent_share[:classes],
        "disagreement": tracked.disagreement,
        "likelihood": tracked.likelihood,
        "cell_centres": histogram.centre[: max(size, histogram.counts[drift.CELLS])],
        "first_cell_shares": histogram.first,
        "recent_cell_shares": histogram.recent,
    }
