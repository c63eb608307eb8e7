"""The commands and probes of compose and Kubernetes, run as written but for the addresses."""

import shlex
import subprocess
import sys
from contextlib import ExitStack

import yaml

from latelearn.kafka.stream import Topics
from tests.deploy.tools import DEPLOY, read_yaml
from tests.integration.harness import Process, WorkerProcess, environment, latelearn
from tests.integration.serving import ServeProcess, post

_PORTS = ("LATELEARN_METRICS_PORT", "LATELEARN_PORT")


def _use(monkeypatch, variables):
    """The harness then puts its own broker and port in place of the container's."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("0.0.0.0", "127.0.0.1"))


def _is_healthy(service, worker):
    kind, program, *arguments = service["healthcheck"]["test"]
    assert (kind, program) == ("CMD", "python")
    variables = environment() | dict.fromkeys(_PORTS, str(worker.port))
    check = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True)
    return check.returncode == 0


def test_each_worker_of_compose_learns_from_its_replay(broker, tmp_path, monkeypatch):
    services = [s for s in read_yaml("deploy/compose.yaml")["services"].values() if "build" in s]
    with ExitStack() as stack:
        workers, replays = [], []
        for service in services:
            _use(monkeypatch, service["environment"])
            command, *flags = shlex.split(service["command"])
            if command == "worker":
                worker = stack.enter_context(WorkerProcess(broker, None, tmp_path, *flags))
                workers.append((service, worker))
            elif command == "serve":
                server = stack.enter_context(ServeProcess(broker, None, tmp_path, *flags))
                serving = service
            else:
                replay = Process(broker, None, tmp_path, command, *flags)
                replays.append(stack.enter_context(replay))
        models = set()
        for service, worker in workers:
            worker.wait_for_total("latelearn_labels_total", 100)
            assert _is_healthy(service, worker)
            models.add(worker.samples("latelearn_accuracy")[0].labels["model"])
            worker.stop()
            assert not _is_healthy(service, worker)
        assert models == {"skipe-rnn", "aux-net", "panel"}
        server.wait_for(lambda: _is_healthy(serving, server), "its health check")
        assert server.predict({"features": {"x1": 1}}, "?record=false")["model"] == "skipe-rnn"
        assert [replay.process.poll() for replay in replays] == [None] * 3


def test_the_kubernetes_pods_pass_their_probes_even_as_spares(broker, tmp_path, monkeypatch):
    (generated,) = read_yaml("deploy/kubernetes/kustomization.yaml")["configMapGenerator"]
    pod = read_yaml("deploy/kubernetes/worker.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    variables = dict(literal.split("=") for literal in generated["literals"])
    variables |= {each["name"]: each["value"] for each in container["env"]}
    assert {"configMapRef": {"name": generated["name"]}} in container["envFrom"]
    assert int(variables["LATELEARN_METRICS_PORT"]) == container["ports"][0]["containerPort"]
    _use(monkeypatch, variables)
    command, *flags = container["args"]
    assert command == "worker"
    paths = [
        container[f"{k}Probe"]["httpGet"]["path"] for k in ("startup", "readiness", "liveness")
    ]

    def pass_probes():
        return all(worker.get(path)[0] == 200 for worker in (old, new) for path in paths)

    # A rolling update: two pods for one partition.
    with WorkerProcess(broker, None, tmp_path, *flags) as old:
        topics = Topics(stream=variables["LATELEARN_STREAM"])
        latelearn("replay", "synthetic-sea", "--limit", 100, connection=broker, topics=topics)
        old.wait_for_total("latelearn_labels_total", 100)
        with WorkerProcess(broker, None, tmp_path, *flags) as new:
            new.wait_for(pass_probes, "both pods to pass their probes")
            assert old.total("latelearn_labels_total") + new.total("latelearn_labels_total") == 100
            old.stop()
            new.wait_for_total("latelearn_labels_total", 100)

    deployment, service = yaml.safe_load_all((DEPLOY / "kubernetes/serve.yaml").read_text())
    template = deployment["spec"]["template"]
    (container,) = template["spec"]["containers"]
    variables = {each["name"]: each.get("value", "a secret") for each in container["env"]}
    assert {"configMapRef": {"name": generated["name"]}} in container["envFrom"]
    assert service["spec"]["selector"] == template["metadata"]["labels"]
    port = {"name": service["spec"]["ports"][0]["targetPort"]}
    assert container["ports"] == [port | {"containerPort": int(variables["LATELEARN_PORT"])}]
    assert container["args"] == ["serve"]
    _use(monkeypatch, variables)
    with ServeProcess(broker, None, tmp_path) as server:
        for path in (container[f"{k}Probe"]["httpGet"]["path"] for k in ("readiness", "liveness")):
            server.wait_for(lambda path=path: server.get(path)[0] == 200, path)
        for token, status in (("a secret", 200), ("a guess", 401)):
            headers = {"Authorization": f"Bearer {token}"}
            assert post(server.port, {"id": 1, "features": {}}, "", headers)[0] == status
