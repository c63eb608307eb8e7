"""What a row's Kafka headers mean: an answer that it has had, and others to be passed on."""

from collections import Counter
from collections.abc import Sequence

from latelearn.errors import RecordError
from latelearn.formats.batches import Answer
from latelearn.formats.predictions import decode_prediction
from latelearn.kafka.transport import Headers

ANSWER = "latelearn-answer"
_FRAMING = 10  # bytes for each header


def served_answers(
    headers: Sequence[Headers | None], most_bytes: int, counts: Counter[str]
) -> dict[int, tuple[Answer, bytes]]:
    """By row, the answer that `serve` gave, and its record. A bad one is passed over."""
    answers = {}
    for i, own in enumerate(headers):
        for name, value in own or ():
            if name == ANSWER:
                if value and len(value) <= most_bytes and (answer := _parsed(value)):
                    answers[i] = answer, value
                counts["answers_used" if i in answers else "answers_invalid"] += 1
                break
    return answers


def passed_on(headers: Headers | None, room: int, counts: Counter[str]) -> Headers | None:
    """None of them if they are too large: the topic would refuse the record, and stop the rest."""
    if not headers:
        return None
    if sum(len(name.encode()) + len(value or b"") + _FRAMING for name, value in headers) > room:
        counts["headers_dropped"] += 1
        return None
    return headers


def without_answer(headers: Headers | None) -> Headers | None:
    return headers and [header for header in headers if header[0] != ANSWER]


def _parsed(value: bytes) -> Answer | None:
    try:
        record = decode_prediction(value)
    except RecordError:
        return None
    answer = Answer(record.prediction, record.probabilities or {}, record.interval)
    return answer if all(0 <= p <= 1 for p in answer.probabilities.values()) else None
