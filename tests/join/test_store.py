"""Saving and restoring a queue's entries."""

import numpy as np

from latelearn.join.queues.payload import Payload
from latelearn.join.queues.queue import STORED_FIELDS
from latelearn.join.queues.store import Store


def new_store():
    columns = {"notes": np.zeros((0, 1)), "plain": np.zeros((0, 1))}
    return Store(Payload({}, columns, {"notes": np.nan}))


def add(store, *values):
    entry = {name: np.zeros(1, getattr(store.queue, name).dtype) for name in STORED_FIELDS}
    store.extend(entry | {"notes": np.array([values]), "plain": np.array([values])})


def test_a_row_that_was_saved_before_its_column_was_widened_gets_the_same_padding():
    store, restored = new_store(), new_store()
    add(store, 1.0)
    changes = {1: list(store.save_changes(1, 1))}
    add(store, 2.0, 3.0)
    restored.restore(changes | {2: list(store.save_changes(2, 1))}, 2)
    for each in store, restored:
        np.testing.assert_array_equal(each.payload.columns["notes"][:2], [[1, np.nan], [2, 3]])
        np.testing.assert_array_equal(each.payload.columns["plain"][:2], [[1, 0], [2, 3]])
