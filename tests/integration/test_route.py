import json

from confluent_kafka.admin import NewTopic

from latelearn.kafka.clients import connect
from latelearn.kafka.topics import ensure_topics
from tests.integration.harness import Process, latelearn, read, read_json, write


def test_route_copies_each_record_once_in_time_order_keyed_by_id(broker, topics, tmp_path):
    orders, outcomes, count = f"{topics.stream}-orders", f"{topics.stream}-outcomes", 45_000
    admin = connect(broker)
    for future in admin.create_topics([NewTopic(orders, 3), NewTopic(outcomes, 2)]).values():
        future.result()
    ensure_topics(broker, topics)

    def order(i):
        return f"customer-{i % 50}", {"order": {"id": i}, "sum": i % 9, "at": i}

    write(broker, orders, [*map(order, range(count)), ("bad", {"sum": [1]})])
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


def test_route_refuses_a_topic_that_does_not_exist(broker, topics):
    flags = ("--from-features", "nothing", "--from-labels", "nowhere")
    done = latelearn("route", *flags, connection=broker, topics=topics, check=False)
    assert (done.returncode, done.stderr) == (1, "latelearn: there is no topic 'nothing'\n")
