"""Three deployments on one live stream, and the check that faults have changed nothing in them.

- `plain` has two workers that publish at least once.
- `once` has a worker with --exactly-once.
- `routed` has `route` in front of a worker with --exactly-once, and its model is rolled back.

Rows are written before their labels, and --max-idle has them wait for those. The order of events
is then the same in every run, so the first two must end as an unbroken run does.
"""

import json
import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from latelearn.kafka.checkpoints.commands import histories, roll_back
from latelearn.kafka.checkpoints.reader import latest_checkpoint
from latelearn.kafka.clients.config import consumer_config, producer_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.models.spec import ModelSpec
from latelearn.training.warm_up import warm_up
from tests.integration.harness import WorkerProcess, read, wait_for
from tests.streams import assert_same_state

PARTITIONS, KEPT = 2, 6
_CHUNK, _DELAY, _CHUNK_SECONDS = 40, 100, 0.5
_QUICK = "--session-timeout", 6, "--checkpoint-interval", 1


class Service:
    """A process that is started again with the same flags."""

    def __init__(self, *arguments, **how):
        self._start = lambda: WorkerProcess(*arguments, **how)
        self.running = self._start()

    def restart(self):
        self.check()
        self.running.kill()
        self.running = self._start()
        self.running.wait_for(lambda: "metrics are at" in self.running.log, "its start")

    def check(self):
        assert self.running.process.poll() is None, self.running.log

    def freeze(self):
        self.running.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.running.process.send_signal(signal.SIGCONT)


class Live:
    def __init__(self, connection, folder, name="live"):
        self.connection, self._folder = connection, folder
        self.rows = self.rollbacks = 0
        self.plain = Topics(stream=name)
        inputs = {"features_topic": self.plain.features, "labels_topic": self.plain.labels}
        self.once = Topics(stream=f"{name}-once", **inputs)
        self.routed = Topics(stream=f"{name}-routed")
        self.streams = self.plain, self.once, self.routed
        self._answered = {topics.predictions: set() for topics in self.streams}
        self._stop, self._stack = threading.Event(), ExitStack()
        self._feeder = threading.Thread(target=self._feed, daemon=True)

    def __enter__(self):
        warm_up(ModelSpec())  # or each worker would compile
        for topics in self.streams:
            ensure_topics(self.connection, topics, PARTITIONS)
        steady, once = (*_QUICK, "--max-idle", 3600), "--exactly-once"
        versions = "--version-interval", 5, "--keep-versions", KEPT
        sources = "--from-features", self.plain.features, "--from-labels", self.plain.labels
        self.workers = [
            self._service(self.plain, *steady),
            self._service(self.plain, *steady),
            self._service(self.once, *steady, once),
            self._service(self.routed, *_QUICK, once, *versions),
        ]
        self.router = self._service(self.routed, *sources, command="route")
        self.services = [*self.workers, self.router]
        self._consumer = Consumer(consumer_config(self.connection, "test.reader"))
        self._stack.enter_context(closing(self._consumer))
        places = [(topic, n) for topic in self._answered for n in range(PARTITIONS)]
        self._consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
        self._feeder.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._stack.close()

    def seconds_until_served(self):
        """Until every partition of every deployment has answered rows that are written from now."""
        began, target = time.monotonic(), self.rows + _CHUNK * (not self._stop.is_set())

        def is_served():
            for service in self.services:
                service.check()
            for message in self._consumer.consume(10_000, 0.1):
                if not message.error():
                    self._answered[message.topic()].add(int(message.key()))
            return all(ids.issuperset(range(target)) for ids in self._answered.values())

        wait_for(is_served, "predictions")
        return time.monotonic() - began

    def roll_back(self):
        """Without waiting for the worker."""
        newest = max(
            h.versions[-1].number for h in histories(self.connection, self.routed).values()
        )
        roll_back(self.connection, self.routed, str(newest), wait=0)
        self.rollbacks += 1

    def assert_unbroken(self):
        self._stop.set()
        self._feeder.join()
        self.seconds_until_served()
        labels, unbroken = self.rows - _DELAY, replace(self.once, stream=f"{self.once.stream}-ref")
        reference = self._service(unbroken, "--max-idle", 3600, "--checkpoint-interval", 1)
        reference.running.wait_for_total("latelearn_labels_total", labels)
        for topics in *self.streams, unbroken:
            wait_for(lambda t=topics: self._count(t, "labels") >= labels, "labels", pause=1)
            assert (self._count(topics, "rows"), self._count(topics, "labels")) == (
                self.rows,
                labels,
            )
            assert self._count(topics, "labels_repeated") == 0
        for topics in self.plain, self.once:
            for ours, expected in zip(self._saved(topics), self._saved(unbroken), strict=True):
                assert_same_state(ours.state, expected.state)
        expected = self._predictions(unbroken)
        assert self._predictions(self.once) == expected
        assert set(self._predictions(self.plain)) == set(expected)
        copies = Counter(key for _, key, _ in self._predictions(self.routed))
        assert copies == Counter(key for _, key, _ in expected)
        for history in histories(self.connection, self.routed).values():
            assert history.changes.get("rollback", 0) == self.rollbacks
            assert len(history.versions) <= KEPT

    def _service(self, topics, *flags, **how):
        service = Service(self.connection, topics, self._folder, *flags, **how)
        self._stack.callback(lambda: service.running.kill())
        return service

    def _saved(self, topics):
        return [latest_checkpoint(self.connection, topics, n) for n in range(PARTITIONS)]

    def _count(self, topics, name):
        return sum(loaded.header.report[name] for loaded in self._saved(topics))

    def _predictions(self, topics):
        messages = sorted(read(self.connection, topics.predictions), key=lambda m: m.partition())
        return [(m.partition(), m.key(), m.value()) for m in messages]

    def _feed(self):
        sender = Sender(producer_config(self.connection) | {"message.timeout.ms": 0})

        def send(topic, numbers, content):
            for i in numbers:
                sender.send(topic, [str(i)], [json.dumps(content(i)).encode()], i % PARTITIONS)
            sender.flush(600)

        def features(i):
            draw = random.Random(i)
            return {"a": draw.gauss(0, 1), "b": draw.gauss(0, 1)}

        def row(i):
            return {"features": features(i), "time": i}

        def label(i):
            return {"label": int(sum(features(i).values()) > 0), "time": i + _DELAY + 0.5}

        while not self._stop.wait(_CHUNK_SECONDS):
            rows = range(self.rows, self.rows + _CHUNK)
            send(self.plain.features, rows, row)
            send(self.plain.labels, (i - _DELAY for i in rows if i >= _DELAY), label)
            self.rows = rows.stop
