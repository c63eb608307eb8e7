"""What a feature index stands for: a feature's name, and a role such as the hour of a date."""

from typing import Literal, NamedTuple, cast

from latelearn.entities.settings import ALL
from latelearn.entities.values import STATISTICS, Statistic, Value

Kind = Literal["number", "text", "date"]
# These are stored with a model.
Role = Literal[
    "free",  # the index has been evicted. The lowest free one is used first.
    "number",
    "category",
    "other",  # any category that has no index of its own
    "bucket",  # those of them that have one hash
    "length",  # of a text
    "hour",
    "hour sine",
    "hour cosine",
    "days before",
    "day",
    "weekday",
    Statistic,  # a value of the entity store
    "labels",  # a target encoding
    "recent labels",
]


class Input(NamedTuple):
    name: str  # of the feature
    role: Role = "number"
    category: str | None = None
    # The weekday, bucket or output. For a value of the entity store it is the subject, except that
    # a distance belongs to its number, and has the entity here.
    argument: int | str = 0
    window: str = ALL


FREE = Input("", "free")

# Roles as kernels know them. These are written when a row is encoded,
VALUE, CATEGORY, HOUR, HOUR_SINE, HOUR_COSINE, AGE, DAY, WEEKDAY, OF_ENTITY = range(9)
# and these from the labels so far, when the row is predicted. They are part of stored keys.
LABELS, RECENT_LABELS = range(12, 14)

DATE_PARTS: dict[Role, int] = {
    "hour": HOUR,
    "hour sine": HOUR_SINE,
    "hour cosine": HOUR_COSINE,
    "days before": AGE,
    "day": DAY,
}
CODES: dict[Role, int] = {
    "number": VALUE,
    "length": VALUE,
    "category": CATEGORY,
    "other": CATEGORY,
    "bucket": CATEGORY,
    "weekday": WEEKDAY,
    "labels": LABELS,
    "recent labels": RECENT_LABELS,
    **DATE_PARTS,
    **dict.fromkeys(STATISTICS, OF_ENTITY),
}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def input_of(value: Value) -> Input:
    entity, statistic, window, subject = value
    if statistic == "distance":
        return Input(subject, statistic, argument=entity)
    return Input(entity, statistic, argument=subject or 0, window=window)


def value_of(column: Input) -> Value | None:
    """The inverse, or None for an input that is not from the entity store."""
    name, role, _, argument, window = column
    if role == "distance":
        return Value(str(argument), role, window, name)
    if role in STATISTICS:
        return Value(name, cast(Statistic, role), window, str(argument or ""))
    return None


def kind_of(column: Input) -> Kind:
    """The kind of value that the input comes from."""
    if column.role in DATE_PARTS or column.role == "weekday":
        return "date"
    return "number" if column.role in ("number", "distance") else "text"


def public_name(column: Input) -> str:
    """As users see it: `amount`, `colour=red`, or for a derived input `paid_at#hour`."""
    name, role, category, argument, _ = column
    match role:
        case "number":
            return name
        case "category":
            return f"{name}={category}"
        case "weekday":
            return f"{name}#{WEEKDAYS[int(argument)]}"
        case "bucket":
            return f"{name}#{argument}"
        case "distance":
            return f"{name}#for {argument}"
        case "labels" | "recent labels":
            return f"{name}#{role} {argument}"
    value = value_of(column)
    return f"{name}#{value.name if value else role}"
