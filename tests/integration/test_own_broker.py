"""Tests that need a broker to themselves. The secured one has SASL_SSL and ACLs."""

import json
import subprocess
import time
from dataclasses import replace

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from latelearn.kafka.clients.admin import connect
from latelearn.kafka.clients.login import client_config
from latelearn.kafka.connection import Connection
from latelearn.kafka.topics import ensure_topics
from latelearn.local_broker.broker import LocalKafka, free_port
from tests.integration.faults import LEARNT, LoadedStream
from tests.integration.harness import WorkerProcess, create, done, latelearn, read, wait_for, write

PASSWORD = "correct-horse"
USERS = "tester", "worker", "router", "operator", "outsider"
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
            "plain.PlainLoginModule", " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
        ),
        "listener.name.client.scram-sha-512.sasl.jaas.config": _LOGIN.format(
            "scram.ScramLoginModule", ""
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:tester;User:ANONYMOUS",
        "log.cleaner.backoff.ms": "200",
        "transactional.id.expiration.ms": "8000",
        "transaction.remove.expired.transaction.cleanup.interval.ms": "500",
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
        yield connection
        kafka.stop(kill=True)


@pytest.fixture
def kafka(tmp_path):
    with LocalKafka(tmp_path / "kafka", disposable=True) as running:
        yield running


def test_a_broker_restart_loses_nothing(kafka, tmp_path):
    stream = LoadedStream(Connection(bootstrap_servers=kafka.address), tmp_path, 200_000)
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


def test_route_reports_a_cluster_that_is_away_and_goes_on_when_it_is_back(kafka, topics, tmp_path):
    connection = Connection(bootstrap_servers=kafka.address)
    create(connection, NewTopic("rows", 1), NewTopic("labels", 1))
    sources = "--from-features", "rows", "--from-labels", "labels"
    with WorkerProcess(connection, topics, tmp_path, *sources, command="route") as router:
        router.wait_until_ready()
        kafka.stop(kill=True)
        router.wait_for_total("latelearn_route_restarts_total", 1)
        router.wait_for(lambda: router.get("/readyz")[0] == 503, "the report")
        kafka.start()
        write(connection, "rows", [("a", {"features": {}})])
        router.wait_for_total("latelearn_route_records_total", 1)
        router.stop()
    assert [message.key() for message in read(connection, topics.features)] == [b"a"]


def test_a_plain_login_works_and_no_secret_is_logged(secured, topics, tmp_path):
    connection = replace(secured, sasl_mechanism="PLAIN")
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
    result = latelearn("worker", connection=replace(secured, **change), check=False)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert message in result.stderr
    assert "horse" not in result.stderr


def allowed(connection, user, *rights):
    """A login with only these rights: a type of resource, its name, and operations on it."""
    bindings = [
        AclBinding(
            *(ResourceType[kind], name.removesuffix("*")),
            ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"],
            *(f"User:{user}", "*", AclOperation[operation], AclPermissionType.ALLOW),
        )
        for kind, name, *operations in rights
        for operation in operations
    ]
    admin = connect(connection)
    done(admin.create_acls(bindings))
    return replace(connection, sasl_mechanism="PLAIN", sasl_username=user)


def workers_rights(topics):
    """As docs/operations.md lists them. The group's comes last."""
    return [
        *(("TOPIC", name, "READ") for name in (topics.features, topics.labels)),
        *(("TOPIC", name, "WRITE") for name in (topics.predictions, topics.dead_letters)),
        ("TOPIC", topics.checkpoints, "READ", "WRITE"),
        ("TRANSACTIONAL_ID", f"{topics.checkpoints}-*", "WRITE"),
        ("GROUP", topics.group, "READ"),
    ]


@pytest.mark.parametrize("on_checkpoints", [("READ", "WRITE"), ("DESCRIBE",)])
def test_the_listed_rights_are_enough_and_expired_ids_are_ridden_out(
    secured, topics, tmp_path, on_checkpoints
):
    root, (rows, labels) = secured, (f"{topics.stream}-{name}" for name in ("in", "out"))
    create(root, NewTopic(rows, 1), NewTopic(labels, 1))
    ensure_topics(root, topics)
    name = f"{topics.stream}.route.{rows}"
    as_worker = allowed(root, "worker", *workers_rights(topics))
    as_operator = allowed(root, "operator", ("TOPIC", topics.checkpoints, "READ", "WRITE"))
    as_router = allowed(
        *(root, "router", ("TOPIC", rows, "READ"), ("TOPIC", labels, "READ")),
        *(("TOPIC", own, "WRITE") for own in (topics.features, topics.labels, topics.dead_letters)),
        ("TOPIC", topics.predictions, "DESCRIBE"),
        ("TOPIC", topics.checkpoints, *on_checkpoints),
        *(("GROUP", name, "READ"), ("TRANSACTIONAL_ID", name, "WRITE")),
    )
    sources = "--from-features", rows, "--from-labels", labels
    with (
        WorkerProcess(as_worker, topics, tmp_path, "--exactly-once") as worker,
        WorkerProcess(as_router, topics, tmp_path, *sources, command="route") as router,
    ):
        is_thorough = len(on_checkpoints) > 1
        for i in range(1 + is_thorough):
            time.sleep(15 * i)  # both transactional ids expire
            write(root, rows, [(str(i), {"features": {"x": 1}}), ("bad", b"?")])
            write(root, labels, [(str(i), {"label": 1})])
            worker.wait_for_total(LEARNT, i + 1)
            worker.wait_for(lambda n=i: len(read(root, topics.predictions)) > n, "a prediction")
        if is_thorough:
            result = latelearn(
                "model", "rollback", "--to", 1, connection=as_operator, topics=topics
            )
            assert "model 0 has version" in result.stdout
            assert router.total("latelearn_route_restarts_total") >= 1
        router.stop()
        worker.stop()
    assert len(read(root, topics.features)) == len(read(root, topics.predictions)) == i + 1
    assert "cannot see the settings" in worker.log
    assert ("Without Read and Write" not in router.log) == is_thorough


def test_a_worker_with_no_right_on_its_group_says_so(secured, topics):
    ensure_topics(secured, topics)
    connection = allowed(secured, "outsider", *workers_rights(topics)[:-1])
    how = {"connection": connection, "topics": topics, "check": False}
    result = latelearn("worker", "--metrics-port", 0, **how)
    assert result.returncode == 1
    assert f"cannot join the group {topics.group}" in result.stderr.splitlines()[-1]


def test_the_empty_batches_that_compaction_leaves_are_read_past(secured, topics, tmp_path):
    connection, eager = secured, {"min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    eager |= {"cleanup.policy": "compact", "segment.ms": "100"}
    create(connection, NewTopic(topics.features, 1, config=eager))
    producer, row = (
        Producer(client_config(connection) | {"transactional.id": "t"}),
        {"features": {}},
    )
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topics.features, json.dumps(row), "a")
    producer.commit_transaction(60)
    for _ in range(4):  # a marker is emptied two cleanings after its records have gone
        time.sleep(0.6)
        write(connection, topics.features, [("a", row)])
    wait_for(lambda: read(connection, topics.features)[0].offset() > 2, "compaction")
    with WorkerProcess(connection, topics, tmp_path) as worker:
        worker.wait_for_total("latelearn_predictions_total", 1)
        worker.stop()
