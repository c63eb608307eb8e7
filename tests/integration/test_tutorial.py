import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from latelearn.kafka.connection import Connection
from latelearn.local_broker.broker import free_port
from tests.integration.harness import Process, WorkerProcess, json_of, latelearn

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_goes_from_a_file_to_a_live_answer(tmp_path, monkeypatch):
    """As written, but for the ports."""
    port, text = free_port(), PAGE.read_text()
    address = f"127.0.0.1:{port}"
    make_file, ask = re.findall(
        r"```python\n(.*?)```", text.replace("127.0.0.1:9092", address), re.S
    )
    commands = [shlex.split(line)[1:] for line in re.findall(r"^latelearn .*", text, re.M)]
    evaluate, inspect, broker, (_, *worker_flags), export = commands
    connection = Connection(bootstrap_servers=address)
    monkeypatch.chdir(tmp_path)

    subprocess.run([sys.executable, "-c", make_file], check=True)
    result = json_of(latelearn(*evaluate, "--json"))
    assert result["accuracy"] > result["majority_accuracy"] + 0.1
    assert "savings" in latelearn(*inspect).stdout
    with Process(None, None, tmp_path, *broker, "--port", port) as kafka:
        kafka.wait_for(lambda: f"ready at {address}" in kafka.log, "the broker")
        with WorkerProcess(connection, None, tmp_path, *worker_flags) as worker:
            worker.wait_for(lambda: "INFO ready" in worker.log, "the worker")
            answer = json.loads(subprocess.check_output([sys.executable, "-c", ask]))
            worker.wait_for_total("latelearn_labels_total", 1)
            worker.stop()
        latelearn(*export, connection=connection)
        kafka.stop()
    assert (answer["id"], answer["prediction"], answer["model"]) == ("a17", "bad", "panel")
    assert (
        "guarantor" in json_of(latelearn("model", "inspect", "today.model", "--json"))["features"]
    )
