"""The commands that need no broker."""

import json
import os
import re
import subprocess
import sys

import pytest

from latelearn.cli import app, main
from latelearn.storage.model_file import read_model
from tests.metrics.scores.trips import write_trips
from tests.streams import assert_same_state, messy_stream

COMMANDS = "demo", "evaluate", "worker", "replay", "route", "broker", "reproduce", "model", "serve"
SEA = "evaluate", "synthetic-sea", "--limit", 2000


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Returns the output of a command that works, or else its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["latelearn", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsys.readouterr()
        assert bool(end.value.code) == fails, (end.value.code, err)
        if fails:
            return f"{end.value.code} {err}"
        return json.loads(out.splitlines()[-1]) if "--json" in arguments else out

    return run


def test_help_imports_nothing_heavy():
    script = (
        "import sys\nfrom latelearn.cli import app\n"
        f"for command in {COMMANDS}: app([command, '--help'], result_action='return_value')\n"
        "assert not {'numba', 'torch', 'faust', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--bootstrap-servers" in done.stdout
    assert {name for name in app if not name.startswith("-")} == set(COMMANDS)


def test_a_first_run_says_that_it_is_compiling(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "latelearn", *map(str, SEA)],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        stderr=subprocess.PIPE,
    ) as process:
        first = process.stderr.readline()
        process.kill()
    assert b"compiling" in first


def test_json_has_the_promised_fields_and_predictions_are_records(run, tmp_path):
    result = run(*SEA, "--delay", 50, "--predictions", "out", "--json")
    assert (result["rows"], result["scored"]) == (2000, 2000)
    assert 0.7 < result["balanced_accuracy"] < 1
    assert result["no_change_accuracy"] + 0.2 < result["accuracy"] < 1
    assert result["hidden_units"] >= 2
    assert result["seconds"] > 0
    records = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert [record["id"] for record in records] == list(map(str, range(2000)))
    assert [record["prediction"] is None for record in records[:53]] == [True] * 51 + [False] * 2


def test_the_scores_are_those_of_the_prediction_records(run, tmp_path):
    result = run(*SEA, "--threshold", 0.2, "--predictions", "out", "--json")
    records = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()][1:]
    chances = [record["probabilities"].get("1", 0) for record in records]
    assert [record["prediction"] == 1 for record in records] == [p > 0.2 for p in chances]
    assert result["flagged_share"] == pytest.approx(sum(p > 0.2 for p in chances) / 1999)
    assert result["calibration"] == pytest.approx(sum(chances) / result["positives"])
    assert result["positive_share"] < result["pr_auc"] < result["roc_auc"] < 1
    assert (result["positive"], result["recent"]["scored"], "mae" in result) == (1, 1000, False)
    assert list(result["importance"])[-1] == "x3"  # which is noise


def test_rows_whose_window_is_open_are_said_to_be_unscored(run, tmp_path):
    lines = [f"{i},m{i % 500}," + ("fraud" if i % 200 == 9 else "") for i in range(3000)]
    (tmp_path / "data.csv").write_text("\n".join(["at,merchant,label", *lines]))
    data = "evaluate", "data.csv", "--time", "at"
    text = run(*data, "--label-on-expiry", "honest", "--max-age", "999.5s", "--save", "model")
    assert "2,000 scored, 1,000 not scored because" in text
    for line in r"positive class +fraud \(10 rows", r"accuracy .* majority 99\.", "merchant +id ":
        assert re.search(f"^{line}", text, re.M)
    later = [f"{3000 + i},{line.partition(',')[2]}" for i, line in enumerate(lines)]
    (tmp_path / "data.csv").write_text("\n".join(["at,merchant,label", *later]))
    assert run(*data, "--load", "model", "--json")["rows_in_open_window"] == 1000


def test_a_saved_model_takes_another_threshold(run):
    run(*SEA, "--threshold", 0.9, "--save", "model")
    result = run(*SEA, "--load", "model", "--alert-rate", 0.6, "--json")
    assert (result["unanswered"], round(result["flagged_share"], 1)) == (0, 0.6)


def test_a_file_for_regression_needs_no_task_when_it_is_loaded(run, tmp_path):
    data = write_trips(tmp_path / "trips.csv", 1500)
    text = run("evaluate", data, "--task", "regression", "--save", "model", "--plot", "run.svg")
    assert re.search(r"^MAE +[\d.]+ \(last value [\d.]+, running mean [\d.]+, recent", text, re.M)
    assert "Coverage" in (tmp_path / "run.svg").read_text()
    never = ("--delay", "never", "--initial-labels", 100)
    result = run("evaluate", data, "--load", "model", *never, "--json")
    assert (result["scored"], "accuracy" in result) == (1400, False)
    assert result["mae"] < result["running_mean_mae"] / 2
    assert 0.8 < result["coverage"] < 0.98


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*SEA, "--positive", "fraud"), "no row has had the label 'fraud'"),
        ((*SEA, "--entity", "crad"), "no row had the feature 'crad' of --entity"),
        (("evaluate", "synthetic-payments", "--limit", 2000), "give --label-on-expiry"),
    ],
)
def test_a_setting_that_does_not_suit_the_data_gets_a_warning(run, caplog, arguments, message):
    run(*arguments)
    assert message in caplog.text


def test_a_flag_is_also_a_variable_and_wins_over_it(run, monkeypatch):
    monkeypatch.setenv("LATELEARN_LIMIT", "70")
    monkeypatch.setenv("LATELEARN_MODEL", "odl")
    monkeypatch.setenv("LATELEARN_BOOTSTRAP_SERVERS", "of another command")
    result = run("evaluate", "synthetic-sea", "--model", "panel", "--json")
    assert (result["rows"], result["model"]) == (70, "panel")


@pytest.mark.parametrize("model", ["skipe-rnn", "aux-net", "panel"])
def test_a_saved_model_goes_on_as_an_unbroken_run(run, tmp_path, model):
    pairs = enumerate(zip(*messy_stream(), strict=True))
    lines = [json.dumps(row | {"label": label, "at": i}) for i, (row, label) in pairs]
    for name, part in {"whole": lines, "first": lines[:400], "rest": lines[400:]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(part))
    run("evaluate", "whole.jsonl", "--time=at", "--model", model, "--save", "unbroken")
    run("evaluate", "first.jsonl", "--time=at", "--model", model, "--save", "resumed")
    assert run("evaluate", "rest.jsonl", "--time=at", "--load", "resumed", "--save", "resumed")
    resumed, unbroken = (read_model(tmp_path / name) for name in ("resumed", "unbroken"))
    assert resumed.header == unbroken.header
    assert_same_state(resumed.arrays, unbroken.arrays)
    facts = run("model", "inspect", "resumed", "--json")
    assert (facts["model"], sorted(facts["classes"])) == (model, ["cat", "dog", "eel"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-9], "cut short"),
        (lambda data: data[:-999] + bytes([data[-999] ^ 1]) + data[-998:], "checksum"),
        (lambda _: b"", "is not a latelearn model"),
    ],
)
def test_a_damaged_model_file_is_refused(run, tmp_path, spoil, message):
    run(*SEA, "--save", "model")
    (tmp_path / "model").write_bytes(spoil((tmp_path / "model").read_bytes()))
    assert message in run(*SEA, "--load", "model", fails=True)
    assert message in run("model", "inspect", "model", fails=True)


def test_flags_that_contradict_a_loaded_model_are_refused(run):
    run(*SEA, "--save", "model")
    assert "leave out --load" in run(*SEA, "--load", "model", "--model", "panel", fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("evaluate", "nothing.csv"), "nothing.csv"),
        (("evaluate", "synthetic-sea", "--limit", "many"), "--limit"),
        ((*SEA, "--model", "forest"), "skipe-rnn"),
        ((*SEA, "--delay", "soon"), "--delay"),
        ((*SEA, "--delay", "30s"), "--rate"),
        ((*SEA, "--availability", 2), "--availability"),
        ((*SEA, "--alert-rate", 5), "--alert-rate"),
        ((*SEA, "--chunk", 0), "--chunk"),
        ((*SEA, "--seed", 2**40), "--seed"),
        ((*SEA, "--max-age", "never"), "--max-age"),
        ((*SEA, "--option", "units"), "NAME=VALUE"),
        ((*SEA, "--members", "linear"), "has no option 'members'"),
        ((*SEA, "--base-features", "height"), "height"),
        ((*SEA, "--save", "no/such/folder"), "a folder that exists"),
        ((*SEA, "--save", "out", "--predictions", "out"), "named twice"),
        ((*SEA, "--plot", "curves.txt"), "png"),
        (("worker", "--base-features", 3), "their names"),
        (("worker", "--session-timeout", 0), "--session-timeout"),
        (("worker", "--stream", "a b"), "must be 1 to 249 letters"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it_and_writes_nothing(
    run, tmp_path, arguments, message
):
    assert message in run(*arguments, fails=True)
    assert not list(tmp_path.iterdir())


def test_the_data_is_never_overwritten(run, tmp_path):
    (data := tmp_path / "data.csv").write_text(text := "x,label\n1,a\n2,b\n")
    assert "named twice" in run("evaluate", data, "--predictions", "data.csv", fails=True)
    assert data.read_text() == text


def test_text_from_a_file_cannot_steer_the_terminal(run, tmp_path):
    (tmp_path / "data.jsonl").write_text(json.dumps({"\x1b[2J": 1, "label": "\x1b]0;x\x07"}))
    run("evaluate", "data.jsonl", "--save", "model")
    shown = run("model", "inspect", "model")
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_plot_draws_a_picture(run, tmp_path):
    run(*SEA, "--plot", "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
