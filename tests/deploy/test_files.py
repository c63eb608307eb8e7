"""The deployment's files, as their own tools read them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from grafana import dashboard
from tests.deploy.tools import DEPLOY, ROOT, read_yaml, run_tool


@pytest.fixture(scope="module")
def services():
    arguments = ("--file", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(run_tool("docker-compose", *arguments))["services"]


def _on_host(service, path):
    """The file that a container finds at `path`."""
    (mount,) = (v for v in service["volumes"] if Path(path).is_relative_to(v["target"]))
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def test_compose_publishes_ports_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


def test_images_are_pinned_and_servers_have_health_checks(services):
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert "healthcheck" in service or service["command"][0] == "replay", name


def test_prometheus_scrapes_every_worker_and_server_of_compose(services):
    config = _on_host(services["prometheus"], "/etc/prometheus/prometheus.yml")
    run_tool("promtool", "check", "config", config)
    found = read_yaml(config)["scrape_configs"][0]["dns_sd_configs"]
    variables = {"worker": "LATELEARN_METRICS_PORT", "serve": "LATELEARN_PORT"}
    ports = {
        name: int(service["environment"][variables[service["command"][0]]])
        for name, service in services.items()
        if (service["command"] or [""])[0] in variables
    }
    assert ports == {name: each["port"] for each in found for name in each["names"]}


def test_grafana_finds_the_dashboard_and_its_data_source(services):
    def provisioned(kind, name):
        return read_yaml(_on_host(grafana, f"/etc/grafana/provisioning/{kind}/{name}.yml"))

    grafana = services["grafana"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    (provider,) = provisioned("dashboards", "latelearn")["providers"]
    (source,) = provisioned("datasources", "prometheus")["datasources"]
    scrape_interval = read_yaml("deploy/prometheus/prometheus.yml")["global"]["scrape_interval"]
    assert _on_host(grafana, home).samefile(dashboard.PATH)
    assert _on_host(grafana, provider["options"]["path"]).samefile(dashboard.PATH.parent)
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == scrape_interval


def test_the_committed_dashboard_is_current():
    assert dashboard.PATH.read_text() == dashboard.as_json(), "run python -m grafana.dashboard"


def test_every_panel_has_a_unit_a_description_and_the_variables():
    panels = [p for p in json.loads(dashboard.PATH.read_text())["panels"] if p["type"] != "row"]
    assert panels
    for panel in panels:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        for target in panel["targets"]:
            assert target["expr"].count("latelearn_") == target["expr"].count('"$stream"')


def test_the_image_copies_only_what_the_build_context_holds_and_drops_root():
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line]
    copies = [line for line in lines if line[0] == "COPY" and not line[1].startswith("--from")]
    copied = {name for line in copies for name in line[1:-1] if not name.startswith("--")}
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    pod = read_yaml("deploy/kubernetes/worker.yaml")["spec"]["template"]["spec"]
    assert copied == allowed
    assert [name for name in copied if not (ROOT / name).exists()] == []
    assert ["USER", str(pod["securityContext"]["runAsUser"])] in lines


def test_containers_on_different_hosts_name_one_processor_unless_told_otherwise(tmp_path):
    def processor(levels, **variables):
        (loader := tmp_path / "ld.so").write_text(f"#!/bin/sh\necho '{levels}'")
        loader.chmod(0o755)
        command = [DEPLOY / "portable", "printenv", "NUMBA_CPU_NAME"]
        variables["PATH"] = f"{tmp_path}:{os.defpath}"
        return subprocess.run(command, env=variables, capture_output=True, text=True).stdout.strip()

    v3, v4 = (f"x86-64-v{level} (supported, searched)" for level in (3, 4))
    assert processor(f"{v4}\n{v3}") == processor(f"x86-64-v4\n{v3}") == "x86-64-v3"
    assert processor("x86-64-v4\nx86-64-v3") == processor("") == "generic"
    assert processor(v3, NUMBA_CPU_NAME="host") == ""


def test_actionlint_accepts_the_workflow():
    run_tool("actionlint", ROOT / ".github" / "workflows" / "ci.yml")
