"""A partition on raw bytes, with no broker and a clock that is moved by hand."""

import json

from latelearn.kafka.offsets import OffsetRange
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Fetched, Record
from latelearn.kafka.worker.restore import Inputs, begin
from latelearn.kafka.worker.trainer import Formats, Trainer
from latelearn.storage.checkpoint import Archive
from latelearn.storage.given import GivenSettings

TOPICS = Topics(stream="s")
NOW = 1_700_000_000.0


def record(value, key=None, offset=0):
    data = value if isinstance(value, bytes | None) else json.dumps(value).encode()
    return Record(offset, int(NOW * 1000), key, data)


def row(id_, time, **features):
    return {"id": id_, "features": features or {"n": time}, "time": time}


def label(id_, time, value="up"):
    return {"id": id_, "label": value, "time": time}


class Driver:
    """`checkpoints` is the compacted topic, as a dict. It can be handed to the next driver."""

    def __init__(self, checkpoints=None, given=None, settings=None, kept=(0, 10**9), topics=TOPICS):
        self.checkpoints = {} if checkpoints is None else checkpoints
        self.archive, settings = Archive(0), settings or WorkerSettings()
        for key, value in self.checkpoints.items():
            self.archive.add(key, value)
        ranges = dict.fromkeys((topics.features, topics.labels), OffsetRange(*kept))
        inputs = Inputs(
            name="it", ranges=ranges, start_offsets=lambda: dict.fromkeys(ranges, kept[0])
        )
        start, _ = begin(inputs, self.archive, given or GivenSettings(), settings)
        self.trainer = Trainer(start, settings, Formats())
        self.learner, self.now, self.dead_letters = self.trainer.learner, NOW, []

    def poll(self, rows=(), labels=(), *, after=0.0, rows_behind=0, labels_behind=0, is_heard=True):
        """Returns the predictions. `…_behind` is how many more records the broker has."""
        self.now += after
        inbox = self.trainer.inbox
        for side, values, behind in (
            (inbox.rows, rows, rows_behind),
            (inbox.labels, labels, labels_behind),
        ):
            records = [record(v, offset=side.position + i) for i, v in enumerate(values)]
            size = sum(len(one.value or b"") for one in records)
            position, told_at = side.position + len(records), self.now if is_heard else side.told_at
            side.add(
                Fetched(side.position, records, position, position + behind, told_at, size),
                self.now,
            )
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
