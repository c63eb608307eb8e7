"""A row on its way through a server."""

import msgspec


class Row(msgspec.Struct, gc=False):
    """A caller's record, as the worker will find it on the features topic."""

    offset: int  # its place in the request
    timestamp: int
    key: bytes | None
    value: bytes
    partition: int = 0
    answer: bytes = b""
    values: bytes = b""  # of the entity store

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value)
