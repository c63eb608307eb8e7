"""A cluster in memory, with a clock that is moved by hand, on which real `Worker`s run.

While `trouble` is above 0, that share of calls fail, take effect and then fail, take effect later,
answer from the past, or let another worker's threads run in between.
"""

import itertools
import json
import random
from concurrent.futures import Executor, Future

from latelearn.kafka.checkpoints.version_records import ChangeRequest, request_entries, split
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import (
    Committed,
    FencedError,
    Fetched,
    Metadata,
    Poll,
    Record,
    RefusedError,
    TopicInfo,
    UnavailableError,
)
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.worker import Worker
from latelearn.metrics.prometheus.metrics import Metrics
from latelearn.storage.checkpoint import Archive
from latelearn.storage.given import GivenSettings

TOPICS = Topics(stream="s")


class Log:
    def __init__(self):
        self.records, self.first, self.end = [], 0, 0

    def since(self, offset):
        return [record for record in self.records if record.offset >= offset]

    def delete_all(self):
        self.records, self.first = [], self.end


class Cluster:
    def __init__(self, seed=0, partitions=1, checkpoint_partitions=None, label_partitions=None):
        self.random, self.now, self.trouble = random.Random(seed), 1_700_000_000.0, 0.0
        self.logs, self.ids, self.policies, self._new_ids = {}, {}, {}, itertools.count()
        self.epochs, self.offsets = {}, {}
        self.processes, self.late = [], []
        self.is_away = False
        for topic in TOPICS.all:
            self.create(topic, partitions)
        self.create(TOPICS.labels, label_partitions or partitions)
        self.create(TOPICS.checkpoints, checkpoint_partitions or partitions, "compact")

    def create(self, topic, partitions=1, policy="delete"):
        self.logs[topic] = [Log() for _ in range(partitions)]
        self.ids[topic], self.policies[topic] = f"id-{next(self._new_ids)}", policy

    def append(self, topic, partition, key, value, headers=None):
        if key is None and self.policies[topic] == "compact":
            raise RefusedError("a compacted topic needs a key")
        key = key.encode() if isinstance(key, str) else key
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        log = self.logs[topic][partition := max(0, partition)]
        log.records.append(Record(log.end, int(self.now * 1000), key, value, headers, partition))
        log.end += 1

    def compact(self):
        for log in self.logs[TOPICS.checkpoints]:
            latest = {record.key: record for record in log.records}
            log.records = [record for record in log.records if latest[record.key] is record]

    def start(self, given=None, **settings):
        """A worker process, which has no partitions until `rebalance`."""
        settings = {"checkpoint_interval": 1, "max_idle": 10**6} | settings
        self.processes.append(
            process := Process(self, given or GivenSettings(), WorkerSettings(**settings))
        )
        return process

    def rebalance(self, in_order=False):
        """A frozen process is left out, and learns of that only some time after it has thawed."""
        members = [process for process in self.processes if not process.is_frozen]
        if not in_order:
            self.random.shuffle(members)
        for process in self.processes:
            process.news = set()
        for number in range(len(self.logs[TOPICS.features]) * bool(members)):
            members[number % len(members)].news.add(number)

    def tick(self, seconds=0.5):
        self.now += seconds
        if self.late and not self.happens(3):
            self.late.pop(0)()
        for process in self.processes:
            if not process.is_frozen:
                process.step()

    def run(self, seconds):
        for _ in range(int(2 * seconds)):
            self.tick()

    def happens(self, weight=1.0):
        return self.random.random() < weight * self.trouble

    def stored(self, number=0):
        archive = Archive(number)
        for log in self.logs[TOPICS.checkpoints]:
            for record in log.records:
                archive.add(record.key, record.value)
        return archive.load()

    def predictions(self):
        """In the order of their rows' numbers, and of publishing where those are the same."""
        found = [json.loads(r.value) for log in self.logs[TOPICS.predictions] for r in log.records]
        is_merged = len(self.logs[TOPICS.predictions]) > 1
        return sorted(found, key=lambda one: int(one["id"])) if is_merged else found


class Job(Future):
    """It runs when the schedule says so, or when somebody waits for it."""

    def __init__(self, work):
        super().__init__()
        self._work = work

    def run(self):
        if not (self.done() or self.running()) and self.set_running_or_notify_cancel():
            try:
                self.set_result(self._work())
            except Exception as error:
                self.set_exception(error)

    def result(self, timeout=None):
        self.run()
        return super().result(0)

    def exception(self, timeout=None):
        self.run()
        return super().exception(0)


class Threads(Executor):
    def __init__(self):
        self.jobs = []

    def submit(self, function, /, *arguments, **named):
        self.jobs.append(job := Job(lambda: function(*arguments, **named)))
        return job

    def run_one(self):
        if self.jobs:
            self.jobs.pop(0).run()


class Writer:
    def __init__(self, process, name):
        self._process, self._cluster, self._name = process, process.cluster, name
        self._queue, self._has_failed = [], False
        if name:
            self._epoch = self._cluster.epochs[name] = self._cluster.epochs.get(name, 0) + 1

    @property
    def queued(self):
        return len(self._queue)

    def send(self, topic, keys, values, partition=-1, headers=None):
        partitions = [partition] * len(keys) if isinstance(partition, int) else partition
        for record in zip(partitions, keys, values, headers or [None] * len(keys), strict=True):
            self._queue.append((topic, *record))

    def is_delivered(self, timeout):
        cluster = self._cluster
        self._has_failed |= bool(self._queue) and cluster.happens(0.2)
        if self._has_failed:
            raise UnavailableError("the producer has failed")
        is_slow = cluster.is_away or cluster.happens(1 if timeout else 5)
        for _ in range(cluster.random.randint(0, self.queued // 2) if is_slow else self.queued):
            cluster.append(*self._queue.pop(0))
        return not self._queue

    def begin(self):
        assert not self._has_failed, "a writer was used after a failure"

    def commit(self):
        records, self._queue, cluster = self._queue, [], self._cluster

        def take_effect():
            if cluster.epochs[self._name] != self._epoch:
                return False
            for record in records:
                cluster.append(*record)
            for topic, partition in {record[:2] for record in records}:
                cluster.logs[topic][max(0, partition)].end += 1  # the marker
            return True

        self._process.call()
        if cluster.happens(0.5):
            cluster.late.append(take_effect)
            raise UnavailableError("the commit timed out")
        if not take_effect():
            raise FencedError("fenced")
        self._process.call()

    def discard(self):
        self._queue, self._has_failed = [], True


class Process:
    """A worker, and its `Transport`."""

    def __init__(self, cluster, given, settings):
        self.cluster, self.is_frozen, self.news = cluster, False, None
        self.restores = self.writes = Threads()
        self._last, self._is_revoked, self._heard_at = {}, True, cluster.now
        self.metrics = Metrics(TOPICS.stream)
        self.worker = Worker(Context(self, TOPICS, given, settings, self.metrics), self._metadata())

    def step(self):
        for _ in self.writes.jobs[:]:
            if not self.cluster.happens(3):
                self.writes.run_one()
        self.worker.step(self.poll(self.worker.request(), self.worker))

    def kill(self):
        self.cluster.processes.remove(self)

    def stop(self):
        self.kill()
        self.worker.close()

    def call(self):
        cluster = self.cluster
        if cluster.happens() and (others := [p for p in cluster.processes if p is not self]):
            cluster.random.choice(others).writes.run_one()
        if cluster.is_away or cluster.happens(0.4):
            raise UnavailableError("the broker is away")

    def now(self):
        return self.cluster.now

    def poll(self, request, member):
        cluster = self.cluster
        if cluster.is_away:
            return Poll({}, self._heard_at)
        if self.news is not None and not cluster.happens(4):
            if not self._is_revoked:
                member.revoke()
            self._is_revoked = cluster.happens(3)
            if not self._is_revoked:
                member.assign(self.news)
                self.news = None
        if cluster.happens():
            return Poll(self._last, self._heard_at)
        wanted = {where: request.wanted.get(where) for where in request.positions}
        self._last = {
            where: self._fetch(*where, request.positions[where], most)
            for where, most in wanted.items()
            if most != 0 and not cluster.happens()
        }
        self._heard_at = cluster.now
        topics = {
            name: TopicInfo(cluster.ids[name], len(logs)) for name, logs in cluster.logs.items()
        }
        return Poll(self._last, self._heard_at, topics)

    def commit(self, offsets, note):
        if not self.cluster.happens():
            self.cluster.offsets |= {place: Committed(at, note) for place, at in offsets.items()}

    def committed(self, group, places):
        self.call()
        return {
            place: self.cluster.offsets[place] for place in self.cluster.offsets.keys() & places
        }

    def metadata(self):
        self.call()
        return self._metadata()

    def offset_ranges(self, places):
        self.call()
        logs = {(topic, n): self.cluster.logs[topic][n] for topic, n in places}
        return {place: (log.first, self._told_end(log)) for place, log in logs.items()}

    def offsets_at(self, places, time):
        return {
            (topic, n): record.offset
            for topic, n in places
            for record in reversed(self.cluster.logs[topic][n].records)
            if record.timestamp >= time * 1000
        }

    def read(self, topic, starts):
        self.call()
        for number, start in starts.items():
            log = self.cluster.logs[topic][number]
            end = self._told_end(log)
            yield from (record for record in log.since(start) if record.offset < end)
        raise UnavailableError("nothing more comes")

    def writer(self, metadata, name=None):
        writer = Writer(self, name)
        if name:
            self.call()
        return writer

    def _told_end(self, log):
        return (
            self.cluster.random.randint(log.first, log.end) if self.cluster.happens() else log.end
        )

    def _fetch(self, topic, number, start, most):
        log = self.cluster.logs[topic][number]
        if not log.first <= start <= log.end or self.cluster.happens(0.05):
            return Fetched(
                start, [], start, None, 0.0, first=log.first, failure="the offset is out of range"
            )
        records, position = log.since(start), log.end
        if records and self.cluster.happens(2):
            most = min(most or len(records), self.cluster.random.randint(1, len(records)))
        if most and most <= len(records):
            records = records[:most]
            position = records[-1].offset + 1
        return Fetched(start, records, position, log.end, self.cluster.now, first=log.first)

    def _metadata(self):
        cluster = self.cluster
        return Metadata(
            partitions={topic: len(logs) for topic, logs in cluster.logs.items()},
            message_bytes=dict.fromkeys(cluster.logs, 40_000),
            ids=dict(cluster.ids),
            policies=dict(cluster.policies),
            replicas=dict.fromkeys(cluster.logs, 3),
        )


def feed(cluster, numbers, delay=3):
    """Rows, and then the labels that have fallen due, up to one that is later than every row."""
    row_partitions, label_partitions = (
        len(cluster.logs[t]) for t in (TOPICS.features, TOPICS.labels)
    )
    for i in numbers:
        row = {"features": {"x": i % 5, "y": i % 3}, "time": i}
        cluster.append(TOPICS.features, i % row_partitions, str(i), row)
    for i in (i - delay for i in numbers if i >= delay):
        label = {"label": int(i % 5 > 1), "time": i + delay + 0.5}
        cluster.append(TOPICS.labels, i % label_partitions, str(i), label)


def request_change(cluster, model, kind="replace", id_="ab", models=1, challenge=None):
    """As the command line does."""
    request = ChangeRequest(
        id=id_, kind=kind, source="a test", number=int(cluster.now), challenge=challenge
    )
    for number in range(models):
        for key, value in request_entries(number, request, split(model, 30_000)):
            cluster.append(
                TOPICS.checkpoints, number % len(cluster.logs[TOPICS.checkpoints]), key, value
            )
