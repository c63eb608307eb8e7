import gzip
import json

import numpy as np
import pytest

from latelearn.cli.reproduce import reproduce
from latelearn.errors import LatelearnError, SettingsError
from latelearn.research import aux_net, runner
from latelearn.research.aux_net import italy, trials
from latelearn.research.experiment import Setup

BY_NAME = {experiment.name: experiment for experiment in aux_net.EXPERIMENTS}


def findings_of(experiment, setup):
    plan = experiment.jobs(setup)
    return experiment.conclude({k: [job.function(*job.arguments) for job in plan[k]] for k in plan})


def rows_of(findings):
    return runner.record(findings)["tables"][0]["rows"]


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """Small files in the benchmarks' shapes, whose label shows in the last columns alone."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    shapes = {"italy_power_demand": 24, "electricity": 8, "magic04": 10, "mnist": 784}
    for name, width in shapes.items():
        labels = rng.integers(2, size=300)
        matrix = rng.integers(100, size=(300, width))
        matrix[:, -width // 4 :] += 100 * labels[:, None]
        table = np.column_stack((matrix, labels + 5 * (name == "mnist")))
        header = ",".join([*(f"x{i}" for i in range(width)), "label"])
        with gzip.open(folder / f"{name}.csv.gz", "wt") as file:
            np.savetxt(file, table, "%d", ",", header=header, comments="")
    return folder


@pytest.mark.parametrize("name", BY_NAME)
def test_each_experiment_gives_a_full_table(name, made_up, monkeypatch):
    monkeypatch.setattr(trials, "NEW_TASK_ROWS", 50)
    table = findings_of(BY_NAME[name], Setup(range(1), made_up)).tables[0]
    assert len(table.rows) > 1
    assert {len(row) for row in table.rows} == {len(table.columns)}


def test_the_command_writes_its_files_and_ends_with_json(made_up, tmp_path, capsys):
    reproduce("aux-net-sudden", seeds=2, data_dir=made_up, out=tmp_path, json=True)
    printed = json.loads(capsys.readouterr().out)
    ours, baseline = printed["experiments"]["aux-net-sudden"]["tables"][0]["rows"]
    assert ours["after row 200"]["mean"] > 80 > 65 > baseline["after row 200"]["mean"]
    assert len(set(ours["loss"]["values"])) == 2
    assert {path.suffix for path in tmp_path.glob("aux-net-sudden.*")} == {".json", ".md", ".png"}


def test_the_command_names_the_experiment_whose_data_is_missing(tmp_path):
    with pytest.raises(LatelearnError, match=r"could not run aux-net-sudden: .*italy"):
        reproduce("aux-net-sudden", seeds=1, data_dir=tmp_path, out=tmp_path)


def test_the_command_refuses_no_seeds_and_a_file_for_its_folder(tmp_path):
    with pytest.raises(SettingsError, match="--seeds"):
        reproduce(seeds=0, out=tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match="cannot make the folder"):
        reproduce(out=tmp_path / "file")


@pytest.mark.parametrize("side", [5, 10])
def test_a_shrunk_image_keeps_its_brightness_and_its_layout(side):
    image = np.zeros((28, 28))
    image[:7, 14:] = 255
    small = trials.shrunk(image.reshape(1, -1), side).reshape(side, side)
    assert small.mean() == pytest.approx(image.mean())
    assert small[0, -1] == pytest.approx(255)
    assert small[0, 0] == small[-1, -1] == 0


def test_accuracy_after_a_row_leaves_the_earlier_rows_out():
    trace = np.array([[10, 50, 0], [20, 50, 0], [25, 60, 0]])
    outcome = trials.Outcome(*[0] * 7, trace=trace)
    assert italy.accuracy_after(outcome, 20) == 100


def test_every_seed_beats_the_published_accuracy_and_loss(data_dir):
    for row in rows_of(findings_of(BY_NAME["aux-net-availability"], Setup(range(3), data_dir))):
        assert min(row["accuracy"]["values"]) > max(row["paper"], 85)
        assert max(row["loss"]["values"]) < row["paper's loss"]
