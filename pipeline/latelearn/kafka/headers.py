"""What a row's Kafka headers mean: an answer that it has had, and others to be passed on."""

from collections import Counter
from collections.abc import Iterable, Sequence

from latelearn.entities.served import unpacked
from latelearn.entities.values import Value
from latelearn.errors import RecordError
from latelearn.formats.batches import Answer
from latelearn.formats.predictions import decode_prediction
from latelearn.jit.arrays import F64
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Headers

ANSWER = "latelearn-answer"
ANSWERED_BY = "latelearn-stream"  # whose model gave it: several streams may read one topic
VALUES = "latelearn-entities"  # the entity store's values that the answer rested on
_OURS = (ANSWER, ANSWERED_BY, VALUES)
_FRAMING = 10  # bytes for each header


def served_answers(
    headers: Sequence[Headers | None], topics: Topics, most_bytes: int, counts: Counter[str]
) -> dict[int, tuple[Answer, bytes]]:
    """By row, the answer that this stream's `serve` gave, and its record, unless it is bad."""
    answers, stream = {}, topics.stream.encode()
    # An answer that names no stream is that of the stream whose topic this is.
    name, _, kind = topics.features.rpartition(".")
    usual = name.encode() if kind == "features" else stream
    for i, pairs in enumerate(headers):
        if not pairs or ANSWER not in (own := dict(pairs)):
            continue
        if own.get(ANSWERED_BY, usual) != stream:
            counts["answers_other_stream"] += 1
        elif (value := own[ANSWER]) and len(value) <= most_bytes and (answer := _parsed(value)):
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


def passed_on(headers: Headers | None, room: int, counts: Counter[str]) -> Headers | None:
    """None of them if they are too large: the topic would refuse the record, and stop the rest."""
    if not headers:
        return None
    if sum(len(name.encode()) + len(value or b"") + _FRAMING for name, value in headers) > room:
        counts["headers_dropped"] += 1
        return None
    return headers


def without_answer(headers: Headers | None) -> Headers | None:
    return headers and [header for header in headers if header[0] not in _OURS]


def _parsed(value: bytes) -> Answer | None:
    try:
        record = decode_prediction(value)
    except RecordError:
        return None
    answer = Answer(record.prediction, record.probabilities or {}, record.interval)
    return answer if all(0 <= p <= 1 for p in answer.probabilities.values()) else None
