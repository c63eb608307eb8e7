"""A trainer on raw bytes, with no broker and a clock that is moved by hand."""

import json

from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Fetched, Record
from latelearn.kafka.worker.output import Formats
from latelearn.kafka.worker.restore import Inputs, begin, load
from latelearn.kafka.worker.trainer import Trainer
from latelearn.storage.checkpoint import Archive
from latelearn.storage.given import GivenSettings

TOPICS = Topics(stream="s")
NOW = 1_700_000_000.0


def record(value, key=None, offset=0, partition=0):
    data = value if isinstance(value, bytes | None) else json.dumps(value).encode()
    return Record(offset, int(NOW * 1000), key, data, None, partition)


def row(id_, time, **features):
    return {"id": id_, "features": features or {"n": time}, "time": time}


def label(id_, time, value="up"):
    return {"id": id_, "label": value, "time": time}


def deliver(buffer, values, now, behind=None, *, is_heard=True):
    """By partition, the next records' values, and how many more the broker has."""
    answers = {}
    for number, own in values.items():
        state = buffer.partitions[number]
        records = [record(v, None, state.position + i, number) for i, v in enumerate(own)]
        size, position = sum(len(one.value or b"") for one in records), state.position + len(own)
        end, told_at = position + (behind or {}).get(number, 0), now * is_heard
        answers[number] = Fetched(state.position, records, position, end, told_at, size)
    buffer.add(answers, now)


class Driver:
    """`checkpoints` is the compacted topic, as a dict. It can be handed to the next driver."""

    def __init__(
        self,
        checkpoints=None,
        given=None,
        settings=None,
        kept=(0, 10**9),
        topics=TOPICS,
        formats=None,
    ):
        self.checkpoints = {} if checkpoints is None else checkpoints
        self.archive, settings = Archive(0), settings or WorkerSettings()
        for key, value in self.checkpoints.items():
            self.archive.add(key, value)
        ids = dict.fromkeys((topics.features, topics.labels), "")
        ranges = {(topic, 0): kept for topic in ids}
        inputs = Inputs(
            name="it",
            topic_ids=ids,
            ranges=ranges,
            start_offsets=lambda: dict.fromkeys(ranges, kept[0]),
        )
        start = begin(
            inputs, load("it", self.archive, settings), given or GivenSettings(), settings
        )
        self.trainer = Trainer(start, topics, settings, formats or Formats())
        self.learner, self.now, self.dead_letters = self.trainer.learner, NOW, []

    def poll(self, rows=(), labels=(), *, after=0.0, rows_behind=0, labels_behind=0, is_heard=True):
        """Returns the predictions. `…_behind` is how many more records the broker has."""
        self.now += after
        inbox = self.trainer.inbox
        for buffer, values, behind in (
            (inbox.rows, rows, rows_behind),
            (inbox.labels, labels, labels_behind),
        ):
            deliver(buffer, {0: values}, self.now, {0: behind}, is_heard=is_heard)
        output = self.trainer.advance(self.now)
        self.dead_letters += output.dead_letters
        return [json.loads(prediction) for prediction in output.predictions]

    def checkpoint(self, part_bytes=1 << 19):
        """Returns the records that were written."""
        records = dict(self.archive.records(self.trainer.snapshot(self.now), part_bytes))
        self.checkpoints |= records
        for key in [key for key, value in records.items() if value is None]:
            del self.checkpoints[key]
        return records
