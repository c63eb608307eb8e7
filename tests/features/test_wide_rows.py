"""One very wide row leaves a model small, and rows that are wide by nature are still learnt."""

from datetime import UTC, datetime

import numpy as np
import pytest

from latelearn.formats.limits import MAX_ROW_WIDTH
from tests.features.helpers import Bench
from tests.streams import learner_of, messy_stream, run, scene_of


@pytest.mark.parametrize("value", [1.5, "text", datetime(2024, 1, 1, tzinfo=UTC)])
def test_one_wide_row_does_not_bloat_a_panel(value):
    def size_after(rows):
        learner = learner_of("panel")
        run(learner, scene_of(rows, labels, delay=5))
        return sum(array.nbytes for array in learner.predictor.state().values())

    rows, labels = messy_stream(600)
    wide = dict.fromkeys(map(str, range(MAX_ROW_WIDTH)), value)
    assert size_after([*rows[:300], wide, *rows[301:]]) < 2.5 * size_after(rows)


def test_rows_that_are_wide_by_nature_get_all_their_indices_however_batches_are_cut():
    rows = [{f"x{i}": 1.0 + r for i in range(1500)} | {f"own{r}": 1.0} for r in range(6)]
    whole, cut = Bench(), Bench()
    read = whole.read(rows)
    assert read == [cut.read([row])[0] for row in rows]
    assert whole.schema.columns == cut.schema.columns
    assert np.diff([0, *map(len, read)]).tolist()[:3] == [1024, 255, 222]
    assert whole.stage.ignored == cut.stage.ignored == 6 * 1501 - sum(map(len, read))
