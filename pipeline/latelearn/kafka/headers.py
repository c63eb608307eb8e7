"""What a row's Kafka headers mean: an answer that it has had, and others to be passed on."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from latelearn.entities.served import unpacked
from latelearn.entities.values import Value
from latelearn.formats.batches import Answer
from latelearn.formats.predictions import decode_prediction
from latelearn.formats.values.rules import LARGEST_INTEGER
from latelearn.jit.arrays import F64
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import UNREADABLE, Headers

ANSWER = "latelearn-answer"
ANSWERED_BY = "latelearn-stream"  # whose model gave it: several streams may read one topic
VALUES = "latelearn-entities"  # the entity store's values that the answer rested on
_OURS = (ANSWER, ANSWERED_BY, VALUES)
_FRAMING = 10  # bytes for each header
# How a record is encoded, or of what type it is, as Spring, CloudEvents and registries write it.
_ENCODING = re.compile(
    r"type.?id|schema|content.?(type|encoding|length|md5)|message.?type|^apicurio\.|^ce_(?!trace)",
    re.IGNORECASE,
)
_OF_KEY = re.compile(r"__key_|(apicurio\.)?key\.", re.IGNORECASE)


def served_answers(
    headers: Sequence[Headers | None],
    ids: Sequence[str],
    topics: Topics,
    rewrite: Callable[[list[bytes]], object],
    counts: Counter[str],
) -> dict[int, tuple[Answer, bytes]]:
    """By row, the answer that this stream's `serve` gave, and its record, unless it is bad.

    Any producer can write that header, so the record must also be one that `rewrite` can take.
    """
    answers, stream = {}, topics.stream.encode()
    # An answer that names no stream is that of the stream whose topic this is.
    name, _, kind = topics.features.rpartition(".")
    usual = name.encode() if kind == "features" else stream
    for i, pairs in enumerate(headers):
        if not pairs or ANSWER not in (own := dict(pairs)):
            continue
        if own.get(ANSWERED_BY, usual) != stream:
            counts["answers_other_stream"] += 1
        elif (value := own[ANSWER]) and (answer := _parsed(value, ids[i], rewrite)):
            answers[i] = answer, value
            counts["answers_used"] += 1
        else:
            counts["answers_invalid"] += 1
    return answers


def served_values(
    headers: Sequence[Headers | None],
    rows: Iterable[int],
    values: Sequence[Value],
    counts: Counter[str],
) -> dict[int, F64]:
    """For those of these answered rows whose header fits the model's values."""
    found, wanted = {}, tuple(values)
    for i in rows:
        if (inputs := unpacked(dict(headers[i] or ()).get(VALUES), wanted)) is None:
            counts["answers_other_values"] += 1
        else:
            found[i] = inputs
    return found


def passed_on(
    headers: Headers | None, room: int, counts: Counter[str], *, has_same_key: bool
) -> Headers | None:
    """For a record with another value, whose readers must not take it to be encoded as the row.

    None of them if they are too large: the topic would refuse the record, and stop the rest.
    """
    kept = [
        (name, value)
        for name, value in headers or ()
        if not _ENCODING.search(name) or (has_same_key and _OF_KEY.match(name))
    ]
    if headers is UNREADABLE or (kept and size_of_headers(kept) > room):
        counts["headers_dropped"] += 1
        return None
    return kept or None


def size_of_headers(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + _FRAMING for name, value in headers)


def size_of_key(key: bytes | str | None) -> int:
    return len(key.encode() if isinstance(key, str) else key or b"")


def without_answer(headers: Headers | None) -> Headers | None:
    if not headers or headers is UNREADABLE:
        return headers
    return [header for header in headers if header[0] not in _OURS]


def _parsed(value: bytes, id_: str, rewrite: Callable[[list[bytes]], object]) -> Answer | None:
    try:
        record = decode_prediction(value)
        rewrite([value])
    except Exception:  # the libraries raise all kinds
        return None
    answer = Answer(record.prediction, record.probabilities or {}, record.interval, record.explored)
    is_huge = isinstance(record.prediction, int) and abs(record.prediction) > LARGEST_INTEGER
    are_probabilities = all(0 <= p <= 1 for p in answer.probabilities.values())
    return answer if record.id == id_ and are_probabilities and not is_huge else None
