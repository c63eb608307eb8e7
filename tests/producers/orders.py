"""What a consumer of scenes would see."""

import numpy as np

from latelearn.join.merge import merge


def order_of(rows, labels):
    """From (id, time) pairs: "3" is a row and "L3" its label."""
    is_label = merge(*(np.array([time for _, time in side], float) for side in (rows, labels)))
    row_ids, label_ids = (iter([id_ for id_, _ in side]) for side in (rows, labels))
    return [f"L{next(label_ids)}" if flag else next(row_ids) for flag in is_label]


def stamped(batches):
    return [pair for batch in batches for pair in zip(batch.ids, batch.times, strict=True)]


def played_order(scenes):
    """Checks too that merging scene by scene, as `evaluate` does, is merging the whole stream."""
    scenes = list(scenes)
    whole = order_of(stamped(s.rows for s in scenes), stamped(s.labels for s in scenes))
    assert whole == [e for s in scenes for e in order_of(stamped([s.rows]), stamped([s.labels]))]
    return whole
