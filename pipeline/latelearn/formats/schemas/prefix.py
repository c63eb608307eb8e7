"""The start of a value or key in Confluent's wire format: a zero, and the id of its schema."""

PREFIX_BYTES = 5


def is_prefixed(data: bytes) -> bool:
    return len(data) >= PREFIX_BYTES and data[0] == 0


def schema_id(data: bytes) -> int:
    return int.from_bytes(data[1:PREFIX_BYTES])
