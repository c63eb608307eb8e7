import json
import re
import shlex
import sys
from pathlib import Path

from latelearn.cli import app
from latelearn.kafka.checkpoints.reader import latest_checkpoint
from tests.integration.harness import WorkerProcess, read_json

PAGE = Path(__file__).parents[2] / "docs" / "challenger.md"


def test_the_tutorial_goes_from_shadowing_to_a_promotion_that_outlasts_kill_9(
    broker, topics, tmp_path, monkeypatch, capsys
):
    """As written, but for the address and the stream's name."""
    text = PAGE.read_text().replace("127.0.0.1:9092", broker.bootstrap_servers)
    text = re.sub(r'(--stream |")shop\b', rf"\g<1>{topics.stream}", text)
    (program,) = re.findall(r"```python\n(.*?)```", text, re.S)
    lines = [shlex.split(line)[1:] for line in re.findall(r"^(?:latelearn|python) .*", text, re.M)]
    start, first, inspect, evaluate, challenge, second, compare, promote, rollback = lines
    # On a busy machine, the shop's labels could otherwise be fetched long after its rows.
    flags = *start[1:], "--session-timeout", 3, "--checkpoint-interval", 0.5, "--max-idle", 5
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setenv("LATELEARN_BOOTSTRAP_SERVERS", broker.bootstrap_servers)

    def run(*arguments):
        app(list(arguments), result_action="return_value")
        out = capsys.readouterr().out
        return json.loads(out.splitlines()[-1]) if "--json" in arguments else out

    def saved():
        return latest_checkpoint(broker, topics, 0).header

    def shop(*arguments):
        monkeypatch.setattr(sys, "argv", list(arguments))
        exec(program, {})
        rows = int(arguments[-1])
        worker.wait_for_total("latelearn_predictions_total", rows)
        worker.wait_for(lambda: saved().report["labels"] >= rows - 201, "the labels")

    with WorkerProcess(broker, None, tmp_path, *flags) as worker:
        worker.wait_until_ready()
        shop(*first)
        shadow = run(*inspect, "--json")
        assert shadow["baseline"]["scored"] > 3000
        assert 0.7 < shadow["baseline"]["roc_auc"] < shadow["beside_baseline"]["roc_auc"]
        run(*evaluate)
        assert "has the challenger panel.model" in run(*challenge)
        shop(*second)
        found = run(*compare, "--json")
        assert (found["better"], found["challenger"]["model"]) == ("challenger", "panel")
        assert "The challenger is better." in run(*compare)
        assert worker.total("latelearn_challenge_verdict") == 1
        run(*promote, "--wait", "0")
    with WorkerProcess(broker, None, tmp_path, *flags) as worker:
        worker.wait_for(lambda: saved().history.changes, "the promotion")
        shop("", "9000", "9300")
        run(*rollback)
        shop("", "9300", "9600")
        assert saved().history.changes == {"promote": 1, "rollback": 1}
        worker.stop()
    models = {
        int(answer["id"]): answer["model"] for answer in read_json(broker, topics.predictions)
    }
    expected = ["skipe-rnn"] * 9000 + ["panel"] * 300 + ["skipe-rnn"] * 300
    assert [models[number] for number in range(9600)] == expected
