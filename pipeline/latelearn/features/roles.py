"""What a feature index stands for: a feature's name, and a role such as the hour of a date."""

from typing import Literal, NamedTuple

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
    "count",  # of an entity's rows
    "gap",
    "pace",
    "distance",  # of a number from an entity's own level
    "labels",  # a target encoding
    "recent labels",
]


class Input(NamedTuple):
    name: str  # of the feature
    role: Role = "number"
    category: str | None = None
    argument: int | str = 0  # the weekday, bucket or output; for a distance, the entity


FREE = Input("", "free")

# Roles as kernels know them. These are written when a row is encoded,
VALUE, CATEGORY, HOUR, HOUR_SINE, HOUR_COSINE, AGE, DAY, WEEKDAY = range(8)
# these from the history of an entity,
COUNT, GAP, PACE, DISTANCE = range(8, 12)
# and these from the labels so far, when the row is predicted.
LABELS, RECENT_LABELS = range(12, 14)

DATE_PARTS: dict[Role, int] = {
    "hour": HOUR,
    "hour sine": HOUR_SINE,
    "hour cosine": HOUR_COSINE,
    "days before": AGE,
    "day": DAY,
}
ENTITY_PARTS: dict[Role, int] = {"count": COUNT, "gap": GAP, "pace": PACE}
CODES: dict[Role, int] = {
    "number": VALUE,
    "length": VALUE,
    "category": CATEGORY,
    "other": CATEGORY,
    "bucket": CATEGORY,
    "weekday": WEEKDAY,
    "distance": DISTANCE,
    "labels": LABELS,
    "recent labels": RECENT_LABELS,
    **DATE_PARTS,
    **ENTITY_PARTS,
}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def kind_of(column: Input) -> Kind:
    """The kind of value that the input comes from."""
    if column.role in DATE_PARTS or column.role == "weekday":
        return "date"
    return "number" if column.role in ("number", "distance") else "text"


def public_name(column: Input) -> str:
    """As users see it: `amount`, `colour=red`, or for a derived input `paid_at#hour`."""
    name, role, category, argument = column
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
    return f"{name}#{role}"
