import json

from confluent_kafka.admin import NewTopic

from latelearn.kafka.clients.admin import connect
from latelearn.kafka.topics import ensure_topics
from tests.integration.harness import (
    Process,
    WorkerProcess,
    create,
    done,
    latelearn,
    read,
    read_json,
    write,
)
from tests.integration.serving import ServeProcess


def test_route_copies_each_record_once_in_time_order_keyed_by_id(broker, topics, tmp_path):
    orders, outcomes, count = f"{topics.stream}-orders", f"{topics.stream}-outcomes", 25_000
    create(broker, NewTopic(orders, 3), NewTopic(outcomes, 2))
    ensure_topics(broker, topics)

    def order(i):
        return f"customer-{i % 50}", {"order": {"id": i}, "sum": i % 9, "at": i}

    write(broker, orders, [*map(order, range(count)), ("bad", b"?")])
    write(broker, outcomes, [(None, {"ref": i, "paid": i % 2, "at": i + 9}) for i in range(count)])
    flags = (
        *("route", "--from-features", orders, "--from-labels", outcomes, "--features-field", "."),
        *("--id-field=order.id", "--label-id-field=ref", "--label-field=paid", "--time-field=at"),
    )
    with Process(broker, topics, tmp_path, *flags) as router:
        router.wait_for(lambda: read(broker, topics.labels), "the first copies")
    write(broker, orders, [order(count)])
    with Process(broker, topics, tmp_path, *flags) as router:
        router.wait_for(lambda: len(read(broker, topics.labels)) >= count, "the labels")
        router.wait_for(lambda: len(read(broker, topics.features)) > count, "the rows")
        router.stop()

    rows = [(m.key().decode(), json.loads(m.value())) for m in read(broker, topics.features)]
    expected = [{"id": str(i), "features": {"sum": i % 9}, "time": i} for i in range(count + 1)]
    assert rows == [(row["id"], row) for row in expected]
    labels = read_json(broker, topics.labels)
    assert labels == [{"id": str(i), "label": i % 2, "time": i + 9} for i in range(count)]
    (letter,) = read(broker, topics.dead_letters)
    assert (letter.key(), dict(letter.headers())["topic"]) == (b"bad", orders.encode())


def test_route_copies_labels_by_a_chosen_key_to_the_rows_that_serve_records(
    broker, topics, tmp_path
):
    create(broker, NewTopic(outcomes := f"{topics.stream}-outcomes", 3))
    ensure_topics(broker, topics, 4)
    fields = "--id-field=ref", "--features-field=.", "--label-field=paid"
    with (
        WorkerProcess(broker, topics, tmp_path, "--models", 2) as worker,
        Process(
            broker,
            topics,
            tmp_path,
            "route",
            "--from-labels",
            outcomes,
            "--key-field=shop",
            *fields,
        ),
        ServeProcess(broker, topics, tmp_path, *fields) as server,
    ):
        server.wait_until_ready()
        for i in range(40):
            server.predict({"ref": i, "sum": i}, f"?key={i % 7}")
        labels = [(None, {"ref": i, "shop": i % 7, "paid": i % 2}) for i in range(40)]
        write(broker, outcomes, [*labels, ("k", {"ref": 40, "paid": 1})])
        worker.wait_for_total("latelearn_labels_total", 40)
        (letter,) = worker.wait_for(lambda: read(broker, topics.dead_letters), "a dead letter")
    assert dict(letter.headers())["detail"] == b"there is no key at 'shop'"
    rows = sorted(read_json(broker, topics.features), key=lambda row: int(row["id"]))
    assert [row["features"] for row in rows] == [{"sum": i} for i in range(40)]
    assert len(read(broker, topics.predictions)) == 40


def test_route_refuses_a_topic_that_does_not_exist(broker, topics):
    flags = ("--from-features", "nothing", "--from-labels", "nowhere")
    result = latelearn("route", *flags, connection=broker, topics=topics, check=False)
    assert (result.returncode, result.stderr) == (1, "latelearn: there is no topic 'nothing'\n")


def test_route_starts_where_it_is_told_and_copies_nothing_twice_when_its_offsets_have_expired(
    broker, topics, tmp_path
):
    rows, labels = f"{topics.stream}-orders", f"{topics.stream}-outcomes"
    create(broker, NewTopic(rows, 1), NewTopic(labels, 1))
    write(broker, rows, [("past", {"features": {}})])
    flags = "--from-features", rows, "--from-labels", labels
    with WorkerProcess(
        broker, topics, tmp_path, *flags, "--start-from=latest", command="route"
    ) as router:
        router.wait_until_ready()
        write(broker, rows, [("a", {"features": {}})])
        router.wait_for_total("latelearn_route_records_total", 1)
        assert router.get("/healthz")[0] == 200
        router.stop()
    assert f"copying {rows} to {topics.features}" in router.log
    admin = connect(broker)
    done(admin.delete_consumer_groups([f"{topics.stream}.route.{rows}"]))
    write(broker, rows, [("b", {"features": {}})])
    with WorkerProcess(broker, topics, tmp_path, *flags, command="route") as router:
        router.wait_for_total("latelearn_route_records_total", 1)
        router.stop()
    assert [message.key() for message in read(broker, topics.features)] == [b"a", b"b"]
