"""What one partition of the checkpoints topic holds for one model."""

import re

import msgspec

from latelearn.errors import StateError
from latelearn.kafka.checkpoints.version_records import Requests
from latelearn.kafka.transport import Fetched, Record
from latelearn.storage.checkpoint import Archive

MODEL_COUNT_KEY = b"models"
_STATE_KEY = re.compile(rb"\d{1,9}/state/.*")


class ModelCount(msgspec.Struct, frozen=True):
    """Written to every partition of the topic, where the models must agree on their number."""

    models: int
    is_changing: bool = False  # no model may run until the owner of model 0 has changed it


def checkpoint_partitions(number: int, count: int) -> list[int]:
    """Where a model's checkpoints belong, then where they did in a smaller topic."""
    return list(dict.fromkeys(number % size for size in range(count, 0, -1)))


class CheckpointLog:
    def __init__(self, number: int, partition: int, position: int = 0) -> None:
        self.number, self.partition, self.position = number, partition, position
        self.archive, self.requests = Archive(number), Requests(number)
        self.model_count: ModelCount | None = None
        self.has_checkpoint = self.has_any_model = False
        self.keys: set[bytes] = set()  # the model's own, which have a value
        self._prefix = b"%d/" % number

    def unread(self, fetched: Fetched) -> list[Record]:
        """Several models may share the partition, and be at different offsets in it."""
        if not fetched.start <= self.position < fetched.position:
            return []
        records = [record for record in fetched.records if record.offset >= self.position]
        self.position = fetched.position
        return records

    def add(self, record: Record) -> None:
        key, value = record.key or b"", record.value
        self.position = max(self.position, record.offset + 1)
        self.has_any_model |= bool(value and _STATE_KEY.fullmatch(key))
        if key == MODEL_COUNT_KEY and value:
            try:
                self.model_count = msgspec.json.decode(value, type=ModelCount)
            except msgspec.DecodeError as error:
                raise StateError(f"the checkpoints' count of models is damaged: {error}") from None
        elif key.startswith(self._prefix):
            self.has_checkpoint |= key.startswith((b"state/", b"change/"), len(self._prefix))
            (self.keys.discard if value is None else self.keys.add)(key)
            self.archive.add(key, value)
            self.requests.add(key, value)
