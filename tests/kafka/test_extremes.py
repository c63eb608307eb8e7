"""Records with extreme numbers stop no trainer, and leave a checkpoint that can be restored."""

import json
import random

import pytest

from latelearn.storage.given import GivenSettings
from tests.kafka.driver import NOW, Driver, label, row

NUMBERS = [1.7e308, -1.7e308, 1e39, -1e300, -1e25, 5e-324, 2**63, -(2**63), 0]
DATES = ["0002-01-01", "9998-12-31T23:59:59-23:59", "1970-01-01"]


def events(draw, first, is_regression, share):
    """That share of the values is extreme."""

    def perhaps(usual, extremes=NUMBERS):
        return draw.choice(extremes) if draw.random() < share else usual

    rows, labels = [], []
    for i in range(first, first + 300):
        x, time = draw.gauss(0, 1), NOW - 1e6 + 60 * i
        features = {"x": perhaps(x), "card": f"c{i % 5}", "day": perhaps("2023-11-01", DATES)}
        rows.append(row(str(i), perhaps(time), **features) | {"due": perhaps(None)})
        value = perhaps(5 + x) if is_regression else int(x > 0)
        labels.append(label(str(i), perhaps(time + 600), value))
    return rows, labels


@pytest.mark.parametrize(
    "spec",
    [{}, {"name": "aux-net"}, {"name": "panel"}, {"name": "panel", "task": "regression"}],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_extreme_values_leave_a_model_that_restarts_and_answers(spec, seed):
    draw, given = random.Random(seed), GivenSettings(spec=spec | {"entity": ("card",)})
    driver = Driver(given=given)
    for turn, share in enumerate([0.1 * (seed == 0), 0.01, 0.1, 0]):
        answers = driver.poll(*events(draw, 300 * turn, "task" in spec, share))
        driver.poll(after=5)
        driver.checkpoint()
        driver = Driver(driver.checkpoints, given)
    assert len(answers) == 300
    assert "null" not in json.dumps(answers[-50:])
