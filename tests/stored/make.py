"""`python -m tests.stored.make` stores what this format version writes, for later ones to open.

Run it when a version is made, or a case is added. It never replaces a file.
"""

import json
import tempfile
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

from latelearn import load
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.container import FORMAT_VERSION
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import save_model
from latelearn.training.challenger import Origin
from tests.kafka.driver import Driver, label, row
from tests.streams import messy_stream

SMALL = {"units": 6, "base_layers": 1, "end_layers": 2}
SPECS = {
    "skipe-rnn": {},
    "aux-net": {"base_features": ("a",), "options": SMALL},
    "odl": {"options": SMALL},
    "panel": {"balanced": True},
    "panel-entities": {"name": "panel", "entity": ("card",), "positive": "dog", "alert_rate": 0.3},
    "panel-regression": {"name": "panel", "task": "regression"},
    "panel-discriminant": {"name": "panel"},
    "skipe-rnn-entities": {"name": "skipe-rnn", "entity": ("card", "card+colour")},
    "panel-median": {"name": "panel", "task": "regression", "objective": "median"},
    "panel-declines": {"name": "panel", "positive": "dog", "declines": True, "explore": 0.1},
    "challenged": {"name": "skipe-rnn"},
}
LIMITS = {
    "panel-entities": {"label_on_expiry": "cat", "max_age": 60.0},
    "panel-regression": {"settle_after": 30.0},
}
STORED, MORE, DELAY = 900, 30, 20


def records(name):
    rows, labels = messy_stream(STORED + MORE)
    if name.endswith("entities"):
        for i, features in enumerate(rows):
            features |= {"card": f"c{i % 97}", "note": f"paid for a {labels[i]} on day {i % 9}"}
    if SPECS[name].get("task") == "regression":
        labels = [10 * features.get("a", 0) + i % 3 for i, features in enumerate(rows)]
    return (
        [row(str(i), i, **features) for i, features in enumerate(rows)],
        [label(str(i), i + DELAY, value) for i, value in enumerate(labels)],
    )


def answer_of(model, features):
    if hasattr(model, "predict_proba_one"):
        return model.predict_proba_one(features)
    return model.predict_one(features)


def make(name, archive):
    given = GivenSettings(spec={"name": name} | SPECS[name], limits=LIMITS.get(name, {}))
    driver, (rows, labels) = Driver(given=given), records(name)
    for first, last in (0, 200), (200, STORED):
        driver.poll(rows[first:last], labels[max(0, first - DELAY) : last - DELAY - 1])
        if name == "challenged" and not first:
            driver.learner.challenge(Predictor(ModelSpec(name="panel")), Origin("a", "panel.model"))
        driver.checkpoint()
    for key, value in driver.checkpoints.items():
        archive.writestr(f"checkpoint/{key.decode()}", value)
    with tempfile.TemporaryDirectory() as folder:
        save_model(driver.learner, path := Path(folder, "model"))
        archive.write(path, "model")
        from_file = [answer_of(load(path), each["features"]) for each in rows[STORED:]]
    more = {"rows": rows[STORED:], "labels": labels[STORED - DELAY - 1 : STORED]}
    expected = {"from_file": from_file, "from_checkpoint": driver.poll(**more)}
    report = driver.learner.report()
    expected["counts"] = {n: getattr(report, n) for n in ("rows", "labels", "rows_waiting")}
    expected["accuracy"] = report.overall.accuracy
    if comparison := report.challenge.comparison:
        expected["compared"] = comparison.scores.scored
    archive.writestr("expected.json", json.dumps(more | {"expected": expected}))


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name in SPECS:
        if not (path := folder / f"{name}.zip").exists():
            with ZipFile(path, "w", ZIP_LZMA) as archive:
                make(name, archive)
