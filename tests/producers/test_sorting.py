import os
import signal
import threading

import pytest

from latelearn_producers.sorting.final_labels import (
    CORRECTS,
    UNKNOWN,
    UNSCORED,
    LabelEvent,
    RowEvent,
    outcomes,
)
from latelearn_producers.sorting.tables import Tables


@pytest.mark.parametrize(
    ("arrivals", "final", "is_scored"),
    [
        ([(5, 1, 0), (3, 2, 0)], 1, True),
        ([(5, 1, 0), (3, 2, CORRECTS)], 2, True),
        ([(3, 1, 0), (5, 2, 0), (3, 1, CORRECTS)], 2, True),
        ([(3, 1, 0), (5, None, CORRECTS), (3, 1, 0)], None, True),
        ([(3, 1, UNSCORED), (5, 2, 0)], 2, False),
        ([(3, None, UNKNOWN)], None, False),
    ],
    ids=["older", "older correction", "sent again", "withdrawn", "unscored", "unknown"],
)
def test_labels_in_a_streams_order_end_as_in_the_join(arrivals, final, is_scored):
    labels = [LabelEvent(turn, *each, None) for turn, each in enumerate(arrivals, 1)]
    (found,) = outcomes([RowEvent(0, 0, 0)], labels, wait=100)
    assert (found.final and found.final.value, found.is_scored) == (final, is_scored)


@pytest.mark.timeout(60, method="thread")
def test_a_query_of_hours_stops_when_it_is_interrupted():
    tables = Tables(has_classes=True)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        tables._run("SELECT sum(hash(range)) FROM range(1000000000000)")
    signal.signal(signal.SIGINT, handler)
