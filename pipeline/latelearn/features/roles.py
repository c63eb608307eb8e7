"""What a feature index stands for. Its column says so, and so roles need not be stored."""

from collections.abc import Sequence
from typing import Literal

from latelearn.features.schema import DERIVED
from latelearn.formats.features import Column

Kind = Literal["number", "text", "date"]

# Written when a row is encoded.
VALUE, CATEGORY, HOUR, HOUR_SINE, HOUR_COSINE, AGE, DAY, WEEKDAY = range(8)
# Written from the history of an entity.
COUNT, GAP, PACE, DISTANCE = range(8, 12)
# Written from the labels so far, when the row is predicted.
LABELS, RECENT_LABELS = range(12, 14)

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DATE_PARTS = {
    "hour": HOUR,
    "hour sine": HOUR_SINE,
    "hour cosine": HOUR_COSINE,
    "days before": AGE,
    "day": DAY,
}
ENTITY_PARTS = {"count": COUNT, "gap": GAP, "pace": PACE}
_PARTS = DATE_PARTS | ENTITY_PARTS | {"length": VALUE}


def derived(name: str, part: str) -> Column:
    return Column(name, DERIVED + part)


def is_derived(column: Column) -> bool:
    return column.category is not None and column.category.startswith(DERIVED)


def role_of(column: Column, entities: Sequence[str] = ()) -> tuple[int, int]:
    """The role, and its argument: a weekday, the number of an entity, or an output."""
    if column.category is None or not is_derived(column):
        return VALUE if column.category is None else CATEGORY, 0
    part = column.category[1:]
    first, _, rest = part.partition(" ")
    if part in WEEKDAYS:
        return WEEKDAY, WEEKDAYS.index(part)
    if first in ("labels", "recent"):
        return LABELS if first == "labels" else RECENT_LABELS, int(part.rpartition(" ")[2])
    entity = rest if first == "for" else column.name
    number = entities.index(entity) if entity in entities else -1
    return DISTANCE if first == "for" else _PARTS.get(part, CATEGORY), number


def kind_of(column: Column) -> Kind:
    """The kind of value that the column comes from."""
    role = role_of(column)[0]
    if column.is_date or HOUR <= role <= WEEKDAY:
        return "date"
    return "number" if column.category is None or role == DISTANCE else "text"
