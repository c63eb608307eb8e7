import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.local_broker.broker import free_port
from tests.deploy.tools import tool
from tests.integration.harness import Process, WorkerProcess, json_of, latelearn
from tests.integration.serving import ServeProcess

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_goes_from_a_backtest_to_a_live_answer(tmp_path, monkeypatch):
    """As written, but for the ports and a shorter backtest, and on topics of 12 partitions."""
    curl, port, text = tool("curl"), free_port(), PAGE.read_text()
    address = f"127.0.0.1:{port}"
    (teach,) = re.findall(r"```python\n(.*?)```", text.replace("127.0.0.1:9092", address), re.S)
    lines = re.findall(r"^(?:latelearn|curl) .*", text, re.M)
    evaluate, broker, worker_flags, serve_flags, ask, export = (shlex.split(n)[1:] for n in lines)
    connection = Connection(bootstrap_servers=address)
    monkeypatch.chdir(tmp_path)

    result = json_of(latelearn(*evaluate, "--limit", 60_000, "--json"))
    assert result["recent"]["roc_auc"] > 0.65
    assert 0.007 < result["recent"]["flagged_share"] < 0.013
    with Process(None, None, tmp_path, *broker, "--port", port) as kafka:
        kafka.wait_for(lambda: f"ready at {address}" in kafka.log, "the broker")
        ensure_topics(connection, Topics(stream="payments"), 12)
        with WorkerProcess(connection, None, tmp_path, *worker_flags[1:]) as worker:
            worker.wait_until_ready()
            with ServeProcess(connection, None, tmp_path, *serve_flags[1:-2]) as serve:
                serve.wait_until_ready()
                ask = [part.replace(f":{serve_flags[-1]}/", f":{serve.port}/") for part in ask]
                answer = json.loads(subprocess.check_output([curl, "--noproxy", "*", *ask]))
                worker.wait_for_total("latelearn_predictions_total", 1)
            subprocess.run([sys.executable, "-c", teach], check=True)
            worker.wait_for_total("latelearn_labels_total", 1)
            worker.stop()
        latelearn(*export, connection=connection)
        kafka.stop()
    assert (answer["id"], answer["model"], len(answer["reasons"])) == ("p1", "panel", 3)
    assert answer["probabilities"]["1"] > result["positive_share"]
    assert json_of(latelearn("model", "inspect", "today.model", "--json"))["model"] == "panel"
