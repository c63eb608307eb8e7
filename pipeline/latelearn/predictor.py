"""A model with the names of its features and classes: what a model file holds."""

from typing import Self

import msgspec
import numpy as np

from latelearn.core.arrays import State
from latelearn.core.errors import StateError
from latelearn.core.features import Column
from latelearn.core.labels import Label
from latelearn.features.vocabulary import Vocabulary
from latelearn.models.contract import Schema
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec


class PredictorHeader(msgspec.Struct, frozen=True):
    """The part of a stored predictor that is not arrays."""

    spec: ModelSpec
    columns: list[Column]
    classes: list[Label]


class Predictor:
    def __init__(
        self, spec: ModelSpec, *, allow_pickle: bool = False, schema: Schema | None = None
    ) -> None:
        self.model = build(spec, allow_pickle=allow_pickle)
        self.schema = schema or Schema()
        self.vocabulary = Vocabulary(self.schema, self.model.max_slots)

    def header(self) -> PredictorHeader:
        return PredictorHeader(self.model.spec, self.schema.columns[:], self.schema.classes[:])

    @classmethod
    def restored(cls, header: PredictorHeader, state: State, *, allow_pickle: bool = False) -> Self:
        is_category = np.array([c.category is not None for c in header.columns], np.bool_)
        schema = Schema(header.columns[:], is_category, header.classes[:])
        predictor = cls(header.spec, allow_pickle=allow_pickle, schema=schema)
        try:
            predictor.model.restore(state, schema)
        except (KeyError, ValueError) as error:
            raise StateError(f"the stored arrays do not fit {header.spec.name}: {error}") from error
        return predictor
