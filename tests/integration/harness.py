"""Real worker processes, and plain clients that know only the topics and the JSON."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from latelearn.kafka.clients.admin import connect, describe_topics, persistently
from latelearn.kafka.clients.config import consumer_config
from latelearn.kafka.clients.login import client_config
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.stream import Topics
from latelearn.local_broker.broker import free_port

PATIENCE = 240  # seconds; the first worker may have to compile
IN_ORDER = {"enable.idempotence": True}  # else a new topic's first records may be sent again, late
COMMAND = [sys.executable, "-m", "latelearn"]


def wait_for(condition, what, seconds=PATIENCE, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


def environment(connection=None, topics=None):
    """Settings go by environment variable, as they would in a container."""
    settings = (vars(connection) if connection else {}) | (vars(topics) if topics else {})
    given = {f"LATELEARN_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
    return os.environ | given


def latelearn(*arguments, connection=None, topics=None, check=True, cwd=None):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(connection, topics),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def json_of(result):
    return json.loads(result.stdout.splitlines()[-1])


class Process:
    """A long-running command. As a context manager, it is killed at the end."""

    def __init__(self, connection, topics, folder, *arguments, env=None):
        self._log = folder / f"{arguments[0]}-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *map(str, arguments)],
                env=environment(connection, topics) | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,  # as a service is, so it gets its own share of the CPU
            )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, condition, what):
        def is_met():
            has_ended = self.process.poll() is not None
            result = condition()
            assert result or not has_ended, f"it ended before {what}"
            return result

        return wait_for(is_met, what)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log


class WorkerProcess(Process):
    """Or another `command` that has metrics and health checks."""

    def __init__(self, connection, topics, folder, *flags, command="worker", env=None):
        self.port = free_port()
        arguments = command, "--metrics-port", self.port, *flags
        super().__init__(connection, topics, folder, *arguments, env=env)

    def get(self, path):
        """The status and body, or (None, "") while nothing listens."""
        try:
            with urllib.request.urlopen(
                f"http://127.0.0.1:{self.port}{path}", timeout=10
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def samples(self, name):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples if sample.name == name]

    def total(self, name):
        return sum(sample.value for sample in self.samples(name))

    def partitions(self):
        return {int(s.labels["partition"]) for s in self.samples("latelearn_predictions_total")}

    def wait_until_ready(self):
        self.wait_for(lambda: self.get("/readyz")[0] == 200, "readiness")

    def wait_for_total(self, name, count):
        self.wait_for(lambda: self.total(name) >= count, f"{name} to reach {count}")


def write(connection, topic, records, partition=-1):
    """Records are (key, value); a value that is not bytes is sent as JSON."""
    producer = Producer(client_config(connection) | {"partitioner": "murmur2_random"} | IN_ORDER)
    for key, value in records:
        data = value if isinstance(value, bytes | None) else json.dumps(value).encode()
        producer.produce(topic, data, key, partition)
    assert producer.flush(60) == 0


def done(futures):
    """Wait for an admin client's request."""
    return [future.result() for future in futures.values()]


def create(connection, *new):
    admin = connect(connection)
    done(admin.create_topics(list(new)))
    wait_for(lambda: len(describe_topics(admin, [one.topic for one in new])) == len(new), "topics")


def delete(connection, *names):
    admin = connect(connection)
    done(admin.delete_topics(list(names)))


def offset_ranges(connection, topic):
    """By partition, the first offset and the end."""
    count = len(describe_topics(connect(connection), [topic])[topic].partitions)
    asked = [(topic, number) for number in range(count)]
    found = persistently(lambda: Cluster(connection, Topics()).offset_ranges(asked))
    return {number: found[topic, number] for _, number in asked}


def read(connection, topic):
    """Every committed record that the topic has now."""
    ranges, messages = offset_ranges(connection, topic), []
    ends = {number: end for number, (first, end) in ranges.items() if first < end}
    with closing(Consumer(consumer_config(connection, "test.reader"))) as consumer:
        consumer.assign([TopicPartition(topic, number, ranges[number][0]) for number in ends])

        def has_all():
            for message in consumer.consume(100_000, 0.05):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    ends.pop(message.partition(), None)
            return not ends

        wait_for(has_all, f"the end of {topic}")
    return messages


def read_json(connection, topic):
    return [json.loads(message.value()) for message in read(connection, topic)]
