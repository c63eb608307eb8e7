"""The commands that need no broker."""

import json
import os
import subprocess
import sys

import pytest

from latelearn.cli import app, main
from tests.streams import messy_stream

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


def test_a_flag_is_also_a_variable_and_wins_over_it(run, monkeypatch):
    monkeypatch.setenv("LATELEARN_LIMIT", "70")
    monkeypatch.setenv("LATELEARN_MODEL", "odl")
    monkeypatch.setenv("LATELEARN_BOOTSTRAP_SERVERS", "of another command")
    result = run("evaluate", "synthetic-sea", "--model", "panel", "--json")
    assert (result["rows"], result["model"]) == (70, "panel")


@pytest.mark.parametrize("model", ["skipe-rnn", "aux-net", "panel"])
def test_a_saved_model_goes_on_as_an_unbroken_run(run, tmp_path, model):
    lines = [json.dumps(row | {"label": label}) for row, label in zip(*messy_stream(), strict=True)]
    for name, part in {"whole": lines, "first": lines[:400], "rest": lines[400:]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(part))
    run("evaluate", "whole.jsonl", "--model", model, "--save", "unbroken")
    run("evaluate", "first.jsonl", "--model", model, "--save", "resumed")
    assert run("evaluate", "rest.jsonl", "--load", "resumed", "--save", "resumed", "--json")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()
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
