"""A new model is one folder and one line in the registry."""

import json
from contextlib import suppress

import pytest

from latelearn import load, models
from latelearn.cli import main
from latelearn.models.registry import MODELS

SOURCE = """
import numpy as np

from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.contract import Internals, Model


class Latest(Model):
    max_features = 8
    latest = -1

    def run(self, steps, table, schema):
        for kind, row, label in zip(steps.kind, steps.row, steps.label):
            if kind & LEARN:
                self.latest = label
            elif kind & PREDICT and self.latest >= 0:
                table.probabilities[row, self.latest] = 1

    def state(self):
        return {"latest": np.array([self.latest])}

    def restore(self, state, schema):
        self.latest = int(state["latest"][0])

    def forget(self, indices):
        pass

    def internals(self, schema):
        return Internals(hidden_units=0, parameters=1)
"""


def test_a_new_model_is_evaluated_saved_inspected_and_loaded(tmp_path, monkeypatch, capsys):
    (tmp_path / "latest").mkdir()
    (tmp_path / "latest" / "model.py").write_text(SOURCE)
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(tmp_path)])
    monkeypatch.setitem(MODELS, "latest", {"numba": "latest.model:Latest"})

    def command(*arguments):
        monkeypatch.setattr("sys.argv", ["latelearn", *arguments, "--json"])
        with suppress(SystemExit):
            main()
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs.csv").write_text("x,label\n" + "1,a\n" * 50 + "2,b\n" * 50)
    scores = command("evaluate", "runs.csv", "--model", "latest", "--save", "saved")
    assert scores["accuracy"] == pytest.approx(0.98, abs=0.011)
    facts = command("model", "inspect", "saved")
    assert (facts["model"], facts["read_as"], facts["parameters"]) == ("latest", {"x": "number"}, 1)
    assert load("saved").predict_one({"x": 1}) == "b"
