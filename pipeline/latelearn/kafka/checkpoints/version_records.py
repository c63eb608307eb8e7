"""How versions, and requests to change the model, lie in the checkpoints topic.

Both hold a model in the format of a model file, in parts. Only a model's owner writes its
versions. Anyone with the right may write a request, and the owner deletes it in the transaction
of the checkpoint that first holds the new model, so it takes effect exactly once.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec

from latelearn.kafka.transport import Entry, Metadata
from latelearn.storage.versions import Change

Kind = Change | Literal["challenge", "end"]
_PART_BYTES = 512 << 10
_REQUEST_KEY = re.compile(rb"(\d{1,9})/request/([0-9a-f]{1,32})/(\d{1,9}|end)")


class ChangeRequest(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    source: str
    number: int  # for the version that keeps the model being replaced; the new one follows it
    parts: int = 0
    challenge: str | None = None  # the id of the one to promote or end. Those hold no model.


class Pending(NamedTuple):
    id: str
    request: ChangeRequest | None  # None if it is not whole
    model: bytes


def part_bytes(metadata: Metadata, topic: str) -> int:
    return min(_PART_BYTES, metadata.largest_value(topic))


def split(model: bytes, most_bytes: int) -> list[bytes]:
    return [model[start : start + most_bytes] for start in range(0, len(model), most_bytes)]


def version_keys(model: int, number: int, parts: int) -> list[bytes]:
    return [b"%d/version/%d/%d" % (model, number, index) for index in range(parts)]


def request_entries(number: int, request: ChangeRequest, parts: list[bytes]) -> list[Entry]:
    prefix = f"{number}/request/{request.id}/".encode()
    end = msgspec.json.encode(msgspec.structs.replace(request, parts=len(parts)))
    return [*((prefix + b"%d" % i, part) for i, part in enumerate(parts)), (prefix + b"end", end)]


class Requests:
    """A model's requests that are still in the topic, oldest first."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._parts: dict[str, dict[str, bytes]] = {}

    def add(self, key: bytes | None, value: bytes | None) -> None:
        if not (match := _REQUEST_KEY.fullmatch(key or b"")) or int(match[1]) != self._number:
            return
        id_, name = match[2].decode(), match[3].decode()
        if value is not None:
            self._parts.setdefault(id_, {})[name] = value
        elif parts := self._parts.get(id_):
            parts.pop(name, None)
            if not parts:
                del self._parts[id_]

    def next(self) -> Pending | None:
        return next((_joined(i, parts) for i, parts in self._parts.items() if "end" in parts), None)

    def remove(self, done: str) -> list[Entry]:
        """Tombstones for it, and for what commands before it left unfinished."""
        ids = list(self._parts)
        return [
            (f"{self._number}/request/{id_}/{name}".encode(), None)
            for id_ in (ids[: ids.index(done) + 1] if done in ids else ())
            if id_ == done or "end" not in self._parts[id_]
            for name in self._parts.pop(id_)
        ]


def _joined(id_: str, parts: Mapping[str, bytes]) -> Pending:
    try:
        request = msgspec.json.decode(parts["end"], type=ChangeRequest)
        return Pending(id_, request, b"".join(parts[str(i)] for i in range(request.parts)))
    except (KeyError, msgspec.DecodeError):
        return Pending(id_, None, b"")
