"""What a model's feature indices and classes stand for."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from latelearn.features.roles import Input
from latelearn.features.spelling import Spelling
from latelearn.formats.labels import Label
from latelearn.jit.arrays import Bools


class FeatureSettings(Protocol):
    """The task, and the features that a user has named by how they are to be read."""

    @property
    def task(self) -> str: ...
    @property
    def category(self) -> tuple[str, ...]: ...
    @property
    def text(self) -> tuple[str, ...]: ...
    @property
    def number(self) -> tuple[str, ...]: ...
    @property
    def entity(self) -> tuple[str, ...]: ...
    @property
    def windows(self) -> tuple[str, ...]: ...
    @property
    def positive(self) -> Label | None: ...


@dataclass
class Schema:
    """What the indices and classes stand for. An evicted index may go to another input."""

    columns: list[Input] = field(default_factory=list)
    is_category: Bools = field(default_factory=lambda: np.zeros(0, np.bool_))  # by index
    classes: list[Label] = field(default_factory=list)
    spellings: dict[str, Spelling] = field(default_factory=dict)  # by feature
