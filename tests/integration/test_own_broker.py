"""Tests that need a broker to themselves. It speaks only SASL_SSL to clients."""

import subprocess
from dataclasses import replace

import pytest

from latelearn.kafka.connection import Connection
from latelearn.local_broker.broker import LocalKafka, free_port
from tests.integration.faults import LEARNT, LoadedStream
from tests.integration.harness import WorkerProcess, latelearn

PASSWORD = "correct-horse"
_LOGIN = "org.apache.kafka.common.security.{} required {};"


def make_certificate(folder):
    store = ["-keystore", "broker.p12", "-storepass", "changeit", "-alias", "broker"]
    new = ["-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1"]
    subprocess.run(["keytool", *new, *store], cwd=folder, check=True, capture_output=True)
    export = ["keytool", "-exportcert", "-rfc", "-file", "ca.pem", *store]
    subprocess.run(export, cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    client, inside, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    listeners = f"CLIENT://{client},INSIDE://{inside}"
    properties = {
        "listeners": f"{listeners},CONTROLLER://{controller}",
        "advertised.listeners": listeners,
        "controller.quorum.voters": f"1@{controller}",
        "inter.broker.listener.name": "INSIDE",
        "listener.security.protocol.map": "CLIENT:SASL_SSL,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.client.plain.sasl.jaas.config": _LOGIN.format(
            "plain.PlainLoginModule", f'user_tester="{PASSWORD}"'
        ),
        "listener.name.client.scram-sha-512.sasl.jaas.config": _LOGIN.format(
            "scram.ScramLoginModule", ""
        ),
        "ssl.keystore.location": "broker.p12",
        "ssl.keystore.password": "changeit",
    }
    connection = Connection(
        bootstrap_servers=client,
        security_protocol="SASL_SSL",
        sasl_mechanism="SCRAM-SHA-512",
        sasl_username="tester",
        sasl_password=PASSWORD,
        ssl_ca_file=make_certificate(folder),
    )
    scram = ("--add-scram", f"SCRAM-SHA-512=[name=tester,password={PASSWORD}]")
    with LocalKafka(folder, properties=properties, format_arguments=scram) as kafka:
        yield kafka, connection
        kafka.stop(kill=True)


def test_a_broker_restart_loses_nothing(secured, tmp_path):
    kafka, connection = secured
    stream = LoadedStream(connection, tmp_path, 200_000)
    runs = [(stream.new_run(), flags) for flags in ((), ("--exactly-once",))]
    with stream.worker(runs[0][0]) as first, stream.worker(runs[1][0], *runs[1][1]) as second:
        first.wait_for(lambda: first.total(LEARNT) and second.total(LEARNT), "learning")
        kafka.stop(kill=True)
        assert min(first.total(LEARNT), second.total(LEARNT)) < stream.rows
        kafka.start()
        stream.finish(first)
        stream.finish(second)
    for topics, flags in runs:
        stream.assert_unbroken(topics, exactly_once=bool(flags))


def test_a_plain_login_works_and_no_secret_is_logged(secured, topics, tmp_path):
    connection = replace(secured[1], sasl_mechanism="PLAIN")
    sent = latelearn("replay", "synthetic-sea", "--limit", 99, connection=connection, topics=topics)
    with WorkerProcess(connection, topics, tmp_path, "--verbose") as worker:
        worker.wait_for_total(LEARNT, 99)
        worker.stop()
    shown = latelearn("worker", "--help", connection=connection).stdout
    assert PASSWORD not in worker.log + sent.stdout + sent.stderr + shown + repr(connection)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sasl_password": "wrong-horse"}, "refused the login"),
        ({"ssl_ca_file": None}, "failed the TLS handshake"),
        ({"bootstrap_servers": None}, "cannot reach the broker"),
    ],
)
def test_a_broker_that_will_not_talk_gives_one_line(secured, change, message):
    if "bootstrap_servers" in change:
        change = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    done = latelearn("worker", connection=replace(secured[1], **change), check=False)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert message in done.stderr
    assert "horse" not in done.stderr
