import signal
import subprocess

import psutil
import pytest

from tests.integration.harness import COMMAND, environment, json_of, latelearn, wait_for


@pytest.mark.parametrize(
    "scenario", [("--delay", 50), ("--delay", "never", "--initial-labels", 200)]
)
def test_the_demo_ends_with_the_result_of_evaluate(scenario, tmp_path):
    arguments = ("synthetic-sea", "--limit", 8000, *scenario, "--json")
    live, offline = (json_of(latelearn(c, *arguments, cwd=tmp_path)) for c in ("demo", "evaluate"))
    # `evaluate` scores the probabilities as records round them, and also counts the data's faults.
    for own, other in (live.pop("recent"), offline["recent"]), (live, offline):
        for name in own.keys() - {"seconds"}:
            is_score = isinstance(own[name], float)
            assert own[name] == (pytest.approx(other[name], rel=1e-5) if is_score else other[name])
    assert (live["rows"], list(tmp_path.iterdir())) == (8000, [])
    assert live["accuracy"] > live["no_change_accuracy"] + 0.1


@pytest.mark.parametrize(
    ("command", "after", "how", "status"),
    [
        (("demo", "--rate", "100"), " rows: ", signal.SIGINT, 130),
        (("demo",), None, signal.SIGINT, 130),
        (("broker", "--port", "0"), None, signal.SIGKILL, -9),
    ],
    ids=["ctrl-c while learning", "ctrl-c while starting", "kill -9"],
)
def test_no_process_is_left_behind(tmp_path, command, after, how, status):
    log, temporary = tmp_path / "log", tmp_path / "temporary"
    temporary.mkdir()
    with log.open("w") as file:
        settings = environment() | {"TMPDIR": str(temporary)}
        process = subprocess.Popen([*COMMAND, *command], env=settings, stdout=file, stderr=file)
    try:
        family = psutil.Process(process.pid).children
        wait_for(lambda: any(temporary.glob("*/data/__cluster_metadata-0")), "the broker")
        wait_for(lambda: (after or "") in log.read_text(), "the demo")
        children = family(recursive=True)
        process.send_signal(how)
        assert process.wait(60) == status
    finally:
        process.kill()

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) == 2
    wait_for(lambda: all(map(is_gone, children)), "the broker to end", 60)
    assert "Traceback" not in log.read_text()
    assert how == signal.SIGKILL or not any(temporary.iterdir())
