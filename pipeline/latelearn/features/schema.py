"""What a model's feature indices and classes stand for."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from latelearn.formats.features import Column
from latelearn.formats.labels import Label
from latelearn.jit.arrays import Bools

# Begins the category of a column that the features stage derives from a feature, such as an hour.
DERIVED = "\0"
OTHER = f"{DERIVED}other"  # the category of values that have no index of their own
FREE = Column("", DERIVED)  # stands for an index that has been let go. The lowest is used first.


class FeatureSettings(Protocol):
    """The features that a user has named, by how they are to be read."""

    @property
    def category(self) -> tuple[str, ...]: ...
    @property
    def text(self) -> tuple[str, ...]: ...
    @property
    def number(self) -> tuple[str, ...]: ...
    @property
    def entity(self) -> tuple[str, ...]: ...


@dataclass
class Schema:
    """What the indices and classes stand for. An evicted index may go to another column."""

    columns: list[Column] = field(default_factory=list)
    is_category: Bools = field(default_factory=lambda: np.zeros(0, np.bool_))  # by index
    classes: list[Label] = field(default_factory=list)


def column_name(column: Column) -> str:
    """As users see it: `amount`, `colour=red`, or for a derived one `paid_at#hour`."""
    if column.category is None:
        return column.name
    if column.category.startswith(DERIVED):
        return f"{column.name}#{column.category[1:]}"
    return f"{column.name}={column.category}"
