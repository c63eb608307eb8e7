"""Three deployments on one live stream, and the check that faults have changed nothing in them.

- `plain` has two models and three workers, which publish at least once.
- `once` has one model and a worker with --exactly-once.
- `routed` has `route` in front of a worker with --exactly-once, and its model is changed.

The rows have six partitions and the labels four. --max-idle has each wait for all the others. The
order of events is then the same in every run, so the first two must end as an unbroken run does.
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
from confluent_kafka.admin import NewTopic

from latelearn.kafka.checkpoints.commands import conclude, histories, roll_back, send_model
from latelearn.kafka.checkpoints.reader import latest_checkpoint
from latelearn.kafka.clients.config import consumer_config, producer_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import model_of
from latelearn.training.warm_up import warm_up
from tests.integration.harness import PATIENCE, WorkerProcess, create, read, wait_for
from tests.streams import assert_same_state

PARTITIONS, LABEL_PARTITIONS, KEPT = 6, 4, 6
_CHUNK, _DELAY, _CHUNK_SECONDS = 40, 100, 0.5
_SAFE = {"min.insync.replicas": "2"}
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
        self.rows, self.changes = 0, Counter()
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
        create(
            self.connection,
            NewTopic(self.plain.features, PARTITIONS, 3, config=_SAFE),
            NewTopic(self.plain.labels, LABEL_PARTITIONS, 3, config=_SAFE),
        )
        for topics in self.streams:
            ensure_topics(self.connection, topics, PARTITIONS)
        steady, once = (*_QUICK, "--max-idle", 3600), "--exactly-once"
        versions = "--version-interval", 5, "--keep-versions", KEPT
        sources = "--from-features", self.plain.features, "--from-labels", self.plain.labels
        self.workers = [
            self._service(self.plain, *steady, "--models", 2),
            self._service(self.plain, *steady, "--models", 2),
            self._service(self.once, *steady, once),
            self._service(self.routed, *_QUICK, once, *versions),
            self._service(self.plain, *steady, "--models", 2),
        ]
        self.router = self._service(self.routed, *sources, command="route")
        self.services = [*self.workers, self.router]
        self._consumer = Consumer(consumer_config(self.connection, "test.reader"))
        self._stack.enter_context(closing(self._consumer))
        partitions = [(topic, n) for topic in self._answered for n in range(PARTITIONS)]
        self._consumer.assign([TopicPartition(*one, OFFSET_BEGINNING) for one in partitions])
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
        self.changes["rollback"] += 1

    def promote(self):
        """A new challenger, likewise."""
        model = model_of(Predictor(ModelSpec(seed=self.changes.total() + 1)))
        send_model(self.connection, self.routed, "challenge", model, "a test", PATIENCE)
        conclude(self.connection, self.routed, "promote", wait=0)
        self.changes["promote"] += 1

    def assert_unbroken(self):
        self._stop.set()
        self._feeder.join()
        self.seconds_until_served()
        labels = self.rows - _DELAY
        for topics in self.streams:
            rows = self.rows + PARTITIONS * (topics == self.routed)  # it answers the closing ones
            wait_for(lambda t=topics: self._count(t, "labels") >= labels, "labels", pause=1)
            wait_for(lambda t=topics, n=rows: self._count(t, "rows") >= n, "rows", pause=1)
            assert [
                self._count(topics, name) for name in ("rows", "labels", "labels_repeated")
            ] == [rows, labels, 0]
        for topics in self.plain, self.once:
            unbroken = replace(self.once, stream=f"{topics.stream}-ref")
            reference = self._service(
                unbroken, "--max-idle", 3600, "--models", self._models(topics)
            )
            reference.running.wait_for_total("latelearn_predictions_total", self.rows)
            reference.running.wait_for_total("latelearn_labels_total", labels)
            reference.running.stop()
            expected = self._saved(unbroken, self._models(topics))
            offsets = [one.header.offsets for one in expected]
            wait_for(
                lambda t=topics, o=offsets: [one.header.offsets for one in self._saved(t)] == o,
                "the last checkpoint",
                pause=1,
            )
            for ours, theirs in zip(self._saved(topics), expected, strict=True):
                assert_same_state(ours.state, theirs.state)
            published, once = self._predictions(topics), self._predictions(unbroken)
            assert published == once if topics == self.once else set(published) == set(once)
        copies = Counter(int(key) for _, key, _ in self._predictions(self.routed))
        assert copies == Counter(range(self.rows + PARTITIONS))
        for history in histories(self.connection, self.routed).values():
            assert history.changes == self.changes
            assert len(history.versions) <= KEPT

    def _service(self, topics, *flags, **how):
        service = Service(self.connection, topics, self._folder, *flags, **how)
        self._stack.callback(lambda: service.running.kill())
        return service

    def _models(self, topics):
        return 2 if topics == self.plain else 1

    def _saved(self, topics, models=None):
        numbers = range(models or self._models(topics))
        return [latest_checkpoint(self.connection, topics, number) for number in numbers]

    def _count(self, topics, name):
        return sum(loaded.header.report[name] for loaded in self._saved(topics))

    def _predictions(self, topics):
        messages = sorted(read(self.connection, topics.predictions), key=lambda m: m.partition())
        return [(m.partition(), m.key(), m.value()) for m in messages]

    def _feed(self):
        sender = Sender(producer_config(self.connection) | {"message.timeout.ms": 0})

        def send(topic, numbers, content):
            count = PARTITIONS if topic == self.plain.features else LABEL_PARTITIONS
            for i in numbers:
                sender.send(topic, [str(i)], [json.dumps(content(i)).encode()], i % count)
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
        # A later record in each partition, so that the last ones need wait for no more.
        end = self.rows
        send(self.plain.features, range(end, end + PARTITIONS), lambda _: row(end + 20))
        send(self.plain.labels, range(-LABEL_PARTITIONS, 0), lambda _: label(end + 10 - _DELAY))
