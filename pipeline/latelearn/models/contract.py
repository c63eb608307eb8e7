"""The one contract between the learning loop and a model.

A model is handed a list of steps over a table of rows, and takes them in order. Its result must
not depend on how the steps were cut into calls. The schema and the table's width describe the
*end* of a call, so they are good for sizing arrays and nothing else: a model counts for itself the
indices that it has observed and the classes that it has learnt. Both are numbered from 0 in the
order in which the model meets them, though after a change of model it may meet them in any.

PREDICT writes the row's probabilities over the classes learnt so far, or in regression its
estimate. Nothing else may change but the row's context. Indices never observed count as absent.
OBSERVE learns what can be learnt from the row without its label, after the row's PREDICT.
ARRIVE is both, as one step so that the two can share work. It is the usual case.
LEARN learns a row's label. It may come again for the same row, in any order, and for a row that
another model answered, whose context is then all 0. A step's weight is above 0, and 2 counts as
two such steps would. A step that `replaces` a label takes that back, as far as the model can, with
the same weight. If it has no label of its own (-1, and a target of NaN), that is all it does.
"""

from abc import ABC, abstractmethod
from typing import TypeVar

import msgspec

from latelearn.errors import SettingsError
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I32, State
from latelearn.join.steps import Steps
from latelearn.models.spec import ModelSpec, Task

_Options = TypeVar("_Options", bound=msgspec.Struct)


class Standing(msgspec.Struct, frozen=True):
    """Of an ensemble's member."""

    accuracy: float  # recent
    weight: float


class Internals(msgspec.Struct, frozen=True, kw_only=True):
    """A look inside a model, for metrics. A model leaves out what it does not have."""

    hidden_units: int
    parameters: int
    units_grown: int | None = None
    units_pruned: int | None = None
    lent_checked: int | None = None  # lent labels that a true one has since confirmed or refuted
    lent_right: int | None = None
    active_features: int | None = None  # auxiliary layers that the latest row used
    layer_weights: dict[str, float] = {}
    members: dict[str, Standing] = {}


class Model(ABC):
    """Subclasses are built from a `ModelSpec` alone."""

    max_features: int  # further names are ignored and counted
    context_width: int = 0
    # Whether it learns from the tokens. If not, the features stage does, and gives it the results.
    reads_tokens: bool = False
    takes_back: bool = True  # if not, a correction is one more label, and a withdrawal is nothing
    tasks: tuple[Task, ...] = ("classification",)

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def _read_options(self, kind: type[_Options]) -> _Options:
        """Check the options, and write their defaults into the spec so that they are stored."""
        known = kind.__struct_fields__
        if unknown := sorted(set(self.spec.options) - set(known)):
            choice = ", ".join(known) or "none"
            raise SettingsError(f"{self.spec.name} has no option {unknown[0]!r}; it has: {choice}")
        try:
            options = msgspec.convert(self.spec.options, kind, strict=False)
        except msgspec.ValidationError as error:
            raise SettingsError(f"wrong option for {self.spec.name}: {error}") from None
        stored = msgspec.json.decode(msgspec.json.encode(options))
        self.spec = msgspec.structs.replace(self.spec, options=stored)
        return options

    def context_width_for(self, classes: int, tokens: int) -> int:
        """What is enough of `context_width`, with so many classes and tokens in a row at most."""
        return self.context_width

    def rehearse(self) -> None:  # noqa: B027
        """Call the kernels that a stream reaches late, to compile them. It spoils the model."""

    @abstractmethod
    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        """Take the steps in order."""

    @abstractmethod
    def state(self) -> State:
        """A copy of all that has been learnt, as plain numeric arrays, without scratch space."""

    @abstractmethod
    def restore(self, state: State, schema: Schema) -> None:
        """Make a new model into the one that gave `state`.

        Kernels check no index, so it raises ValueError for any array that would lead one astray.
        """

    def check_contexts(self, contexts: F32, schema: Schema) -> None:  # noqa: B027
        """Likewise for the contexts of stored rows that wait."""

    @abstractmethod
    def forget(self, indices: I32) -> None:
        """These indices have been evicted, and may come back as other features."""

    @abstractmethod
    def internals(self, schema: Schema) -> Internals: ...
