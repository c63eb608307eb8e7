"""A real Prometheus scrapes workers, `serve` and `route`, and answers the dashboard's queries."""

import json
import math
import re
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from grafana.dashboard import PATH
from latelearn.kafka.checkpoints.commands import send_model
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.local_broker.broker import free_port
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import model_of
from tests.deploy.tools import DEPLOY, tool
from tests.integration.harness import PATIENCE, Process, WorkerProcess, latelearn, wait_for, write
from tests.integration.serving import ServeProcess

DASHBOARD = json.loads(PATH.read_text())
MODELS = ("skipe-rnn", "aux-net", "panel")
ROWS = 6000
# x3 vanishes, so that the panels and the alert that name a moved feature have one.
SCENARIO = ("--limit", ROWS, "--delay", 50, "--base-features", 2, "--obsolete-after", 4000)


class Prometheus:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def query(self, query, **variables):
        """The series that have a value, with the variables filled in as Grafana would."""
        values = {"stream": ".*", "model": ".*", "partition": ".*", "__rate_interval": "5m"}
        query = re.sub(r"\$(\w+)", lambda name: (values | variables)[name[1]], query)
        url = f"http://{self.address}/api/v1/query?{urlencode({'query': query})}"
        try:
            with urlopen(url, timeout=30) as answer:
                found = json.load(answer)["data"]["result"]
        except HTTPError as error:
            if error.code != 503:  # which means that it is still starting
                pytest.fail(f"{query}: {error.read()}")
            return []
        except OSError:  # it does not listen yet
            return []
        series = [each["metric"] | {"value": float(each["value"][1])} for each in found]
        return [each for each in series if not math.isnan(each["value"])]

    @contextmanager
    def scraping(self, ports, folder):
        targets = [f"127.0.0.1:{port}" for port in ports]
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus" / "alerts.yml")],
            "scrape_configs": [{"job_name": "latelearn", "static_configs": [{"targets": targets}]}],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += [f"--web.listen-address={self.address}", "--log.level=warn"]
        with subprocess.Popen(command, cwd=folder) as process:
            try:
                yield
            finally:
                process.kill()


@pytest.fixture(scope="module")
def prometheus(broker, tmp_path_factory):
    tool("prometheus")  # skip before any worker starts
    prometheus, folder = Prometheus(), tmp_path_factory.mktemp("prometheus")
    streams = {model: Topics(stream=f"{model}-{uuid.uuid4().hex[:8]}") for model in MODELS}

    numbers, first = Topics(stream=f"numbers-{uuid.uuid4().hex[:8]}"), streams[MODELS[0]]
    routed, route_port = Topics(stream=f"routed-{uuid.uuid4().hex[:8]}"), free_port()

    def wait_until_all(condition):
        wait_for(lambda: len(prometheus.query(condition)) == len(MODELS) + 1, condition)

    with ExitStack() as stack:
        flags = {topics: ("--model", model) for model, topics in streams.items()}
        # Any number will do as an amount, and as another system's score.
        flags[streams["panel"]] += ("--amount", "x1", "--baseline-field", "time")
        flags[numbers] = ("--task", "regression")
        workers = [
            stack.enter_context(WorkerProcess(broker, topics, folder, *own))
            for topics, own in flags.items()
        ]
        for worker in workers:
            worker.wait_until_ready()
        serve = stack.enter_context(ServeProcess(broker, first, folder))
        ensure_topics(broker, routed)
        sources = ("--from-features", first.features, "--from-labels", first.labels)
        stack.enter_context(
            Process(broker, routed, folder, "route", *sources, "--metrics-port", route_port)
        )
        ports = [*(each.port for each in (*workers, serve)), route_port]
        stack.enter_context(prometheus.scraping(ports, folder))
        wait_until_all("latelearn_predictions_total == 0")
        untrained = model_of(Predictor(ModelSpec(seed=1)))
        send_model(broker, first, "challenge", untrained, "a test", PATIENCE)
        for topics in flags:
            write(broker, topics.features, [("bad", b"{oops")])
            latelearn("replay", "synthetic-sea", *SCENARIO, connection=broker, topics=topics)
        wait_until_all(f"latelearn_labels_total == {ROWS} and latelearn_checkpoint_bytes > 0")
        serve.wait_until_ready()
        wait_for(lambda: prometheus.query("latelearn_serve_model_version"), "serve's metrics")
        serve.predict({"features": {"x1": 1}}, "?record=false")
        wait_for(lambda: prometheus.query("latelearn_serve_rows_total > 0"), "the request")
        wait_for(lambda: prometheus.query("deriv(latelearn_route_lag[5m])"), "route's metrics")
        yield prometheus


def _queries():
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield panel["title"], target["legendFormat"], target["expr"]


def test_every_query_of_every_panel_returns_data_that_fills_its_legend(prometheus):
    for title, legend, query in _queries():
        series = prometheus.query(query)
        assert series, f"{title}: {legend}"
        assert set(re.findall(r"{{(\w+)}}", legend)) == series[0].keys() - {"value"}, title


def test_the_variables_offer_each_model_and_narrow_every_panel(prometheus):
    (variable,) = (each for each in DASHBOARD["templating"]["list"] if each["name"] == "model")
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    assert {series[label] for series in prometheus.query(selector)} == set(MODELS)
    for title, _, query in _queries():
        assert prometheus.query(query, stream="other") == [], title
        if "$model" in query:
            assert {each["model"] for each in prometheus.query(query, model="panel")} <= {"panel"}
            assert prometheus.query(query, partition="7") == [], title


def test_the_panels_show_what_happened(prometheus):
    def shown(title):
        query = next(query for name, _, query in _queries() if name == title)
        return [series["value"] for series in prometheus.query(query)]

    assert shown("Dead letters") == [1, 1, 1, 1]
    assert [ROWS / 2 < labels <= ROWS for labels in shown("Labels compared")] == [True]
    assert shown("Lag") == [0, 0, 0, 0]
    assert [0.8 < area < 1 for area in shown("Recent ROC AUC")] == [True] * len(MODELS)
    assert [0 < error < 0.35 for error in shown("Recent MAE")] == [True]
    assert all(0.8 < accuracy < 0.95 for accuracy in shown("Recent accuracy"))
    assert shown("Estimated accuracy") == pytest.approx(shown("Recent accuracy"), abs=0.1)


@pytest.mark.parametrize(
    ("alert", "label", "value"),
    [("LatelearnDeadLetters", "reason", "not_json"), ("LatelearnFeatureMoved", "feature", "x3")],
)
def test_an_alert_fires_for_each_stream_and_names_the_cause(prometheus, alert, label, value):
    def causes():
        firing = prometheus.query(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')
        return [series[label] for series in firing]

    wait_for(lambda: causes() == [value] * (len(MODELS) + 1), alert, seconds=30)
