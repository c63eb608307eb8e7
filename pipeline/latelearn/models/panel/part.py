"""What the panel is made of: members that vote, parts that they share, and combiners of votes.

Each part has kernels of its own, which `loop.py` calls step by step. To predict, it calls the
shared parts, then the members, then the combiners. To train, the combiners come first, since they
judge the members by what those knew before the label.
"""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32, I64, U64, Array, State, by_name, copied, fill
from latelearn.jit.compiled import inlined
from latelearn.jit.indirect import Call
from latelearn.join.steps import Steps
from latelearn.models.contract import Standing
from latelearn.models.spec import ModelSpec, Task

ROWS, CLASSES = range(2)
SERIAL = 0  # in a context: the row's number, or 0 if this panel did not observe it
_SERIALS = 2**24 - 1  # as many as a float32 tells apart
_Part = TypeVar("_Part", bound="Part")


class Step(NamedTuple):
    """The first argument of every part's kernel."""

    number: int  # among the steps of this call
    indices: I32  # the row's, as are the next five
    values: F64
    tokens: U64
    context: F32
    probabilities: F32
    answer: F64
    rows: int  # observed so far
    classes: int  # learnt so far, this step's included; 1 in regression
    label: int  # the class, or -1. In regression a label is class 0.
    former: int  # the class that it replaces, or -1
    target: float  # as in `Steps`, as are the next two
    replaces: float
    weight: float
    added: int  # labels: 1, or 0 for a correction, or -1 for a withdrawal


class Kept(Enum):
    """What a place in a context holds with up to two classes, by which it is packed."""

    NOTHING = auto()
    NUMBER = auto()  # any float32
    COUNT = auto()  # a whole number below 256
    FAVOURITE = auto()  # a vote as the mixture notes it
    PROBABILITY = auto()  # or NaN
    BY_TOKEN = auto()  # a whole number below 2**24. A row has at most one for each of its tokens.


class Sizes(NamedTuple):
    """What arrays must be large enough for."""

    indices: int = 0
    classes: int = 2  # never fewer, so that members know how rare the second is when it comes
    tokens: int = 0  # of one row


class Votes(NamedTuple):
    """A member's place in its combiner."""

    cast: F32  # [class or 0, expert], with 16 experts. The member may use it as scratch space.
    weight: Array  # by expert
    idle: I64  # [1]: for how many labels it has not been needed, by which it sleeps


@inlined
def serial_of(rows: int) -> int:
    """Of the row that comes after so many."""
    return rows % _SERIALS + 1


class Assembly:
    """What a panel's parts are built from."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.is_regression = spec, spec.task == "regression"
        self.of_mean = self.is_regression and spec.objective == "mean"
        self.seed = spec.seed % 2**63
        self.counts = np.zeros(2, np.int64)  # ROWS and CLASSES
        self.shared: dict[type[Part], Any] = {}  # each after those that it needs

    @property
    def classes(self) -> int:
        """Learnt so far."""
        return int(self.counts[CLASSES])

    def need(self, kind: type[_Part]) -> _Part:
        """The panel's one part of this kind. It has only those that a member asks for."""
        if kind not in self.shared:
            self.shared[kind] = kind(self, kind.__name__.lower())
        part: _Part = self.shared[kind]
        return part


class Part:
    learnt: tuple[Any, ...] = ()  # a named tuple of arrays, which are stored by their names
    context_width = 0
    first_context = 0  # where its places in a context begin; the panel sets it

    def __init__(self, panel: Assembly, name: str) -> None:
        self.panel, self.name = panel, name
        self.build()

    def build(self) -> None:
        """Make the first arrays, and ask the panel for the shared parts that this one needs."""

    def context_kinds(self) -> list[Kept]:
        """One for each of its places. With none, no context is packed."""
        return []

    def resize(self, sizes: Sizes) -> None:
        """Called before the first step, and whenever the sizes have grown."""

    def calls(self) -> dict[int, Call]:
        """For PREDICT, OBSERVE and LEARN: a kernel, and its arguments after the `Step`.

        A kernel returns whether the part needs `attend` to be called after this step.
        """
        return {}

    def begin(self, steps: Steps, table: Table, schema: Schema) -> bool:
        """Called before a batch of steps. Returns whether `calls` has changed."""
        return False

    def attend(self) -> bool:
        """Do any work that is due and that no kernel can. Returns whether `calls` has changed."""
        return False

    def forget(self, indices: I32) -> None:
        """These indices have been evicted, and may come back as other features."""

    def stored(self) -> State:
        """Views of what is stored."""
        return by_name(self.learnt)

    def state(self) -> State:
        return copied(self.stored())

    def restore(self, state: State, schema: Schema) -> None:
        """After `resize`, and after the parts that it needs have been restored."""
        fill(self.stored(), state)
        self.check()

    def check(self) -> None:
        """Raise ValueError for restored numbers that would lead a kernel out of its arrays."""

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        """Likewise for its own places in the contexts of stored rows."""


class Member(Part):
    """Its PREDICT kernel writes its experts' probabilities, or estimates, to `votes.cast`."""

    tasks: tuple[Task, ...] = ("classification",)
    is_default = True
    experts = 1  # up to 16
    # A member with a share votes in the stack, with one expert, and gives NaN while it has no
    # answer. A share of 0 keeps it out until its kernel sets one. The others vote in the mixture.
    share: float | None = None
    reads_tokens = False
    reads_words = False
    is_refitted = False  # on a long window, so it remembers every class
    needs_encodings = False  # of ids and words, from the features stage
    max_features = 2**17
    combiner: "Combiner"

    @property
    def votes(self) -> Votes:
        return self.combiner.votes_of(self)

    def size(self, schema: Schema) -> tuple[int, int]:
        """Its parameters and its hidden units."""
        return 0, 0


class Combiner(Part, ABC):
    def __init__(self, panel: Assembly, name: str, members: list[Member]) -> None:
        self.members = members
        for member in members:
            member.combiner = self
        super().__init__(panel, name)

    @abstractmethod
    def votes_of(self, member: Member) -> Votes: ...

    @abstractmethod
    def standing(self, member: Member) -> Standing: ...
