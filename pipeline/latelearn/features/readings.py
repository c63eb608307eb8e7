"""How each feature was read, in words, from a model's columns alone."""

from collections import defaultdict
from collections.abc import Sequence

from latelearn.entities.settings import features_of
from latelearn.features import roles
from latelearn.features.roles import FREE, Input
from latelearn.features.schema import FeatureSettings


def readings(spec: FeatureSettings, columns: Sequence[Input]) -> dict[str, str]:
    """By name. A feature that a setting names, and that no row has had, is listed as never seen."""
    by_name = defaultdict[str, list[Input]](list)
    for column in columns:
        if column != FREE:
            by_name[column.name].append(column)
    found = {name: _reading(name, by_name[name], spec) for name in sorted(by_name)}
    named = *spec.category, *spec.text, *spec.number, *features_of(spec.entity)
    return found | {name: "never seen" for name in named if name not in found}


def _reading(name: str, columns: list[Input], spec: FeatureSettings) -> str:
    kinds = set(map(roles.kind_of, columns))
    words: list[str] = [kind for kind in ("number", "date") if kind in kinds]
    texts = [column for column in columns if roles.kind_of(column) == "text"]
    if name in (*spec.entity, *features_of(spec.entity)):
        words.append("entity")
    elif Input(name, "length") in texts:
        words.append("text")
    elif any(column.role != "category" for column in texts):
        words.append("id")
    elif texts:
        words.append(f"category ({len(texts)} value{'s' * (len(texts) > 1)})")
    return " and ".join(words)
