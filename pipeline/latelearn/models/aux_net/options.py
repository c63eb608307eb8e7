"""The settings of Aux-Net and ODL."""

import math
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

_Depth = Annotated[int, Meta(ge=1, le=32)]
_Fraction = Annotated[float, Meta(gt=0, le=1)]


class Options(msgspec.Struct, frozen=True, kw_only=True):
    units: Annotated[int, Meta(ge=1, le=256)] = 50  # in each layer
    base_layers: _Depth = 5
    end_layers: _Depth = 5
    learning_rate: _Fraction = 0.01  # η
    discount: Annotated[float, Meta(ge=0.5, le=1)] = 0.99  # β
    smoothing: Annotated[float, Meta(ge=0.001, le=1)] = 0.2  # λ

    @property
    def chain(self) -> int:
        """The layers that every row passes through: base, middle and end."""
        return self.base_layers + 1 + self.end_layers


# Adam's constants
FIRST_DECAY = 0.9
SECOND_DECAY = 0.999
EPSILON = 1e-6
_FIRST_FADED, _SECOND_FADED = 200, 20_000  # updates, after which a float32 loses their powers
NEGLIGIBLE = 1e-9  # a scaled input this small counts as 0
SETTLING = 100  # labels, after which a layer's step has fallen by a factor of √2


class Rule(NamedTuple):
    """The options as a kernel takes them."""

    units: int
    middle: int  # the middle layer's number
    chain: int
    rate: float
    discount: float
    smoothing: float
    # Departures from the paper. Only the experiment that measures them turns them off.
    link_factor: float  # on the step of weights between layers, where a unit has many inputs
    least_step: float = 0.1  # the share of `rate` that a layer's step falls to
    nudge: float = 1e-3  # the gradient that raises the bias of a silent unit
    weight_decay: float = 0.05
    scale_inputs: bool = True
    skip_silent: bool = True  # the links of a silent unit take no step
    keep_absent_weight: bool = True


def rule_of(options: Options) -> Rule:
    return Rule(
        units=options.units,
        middle=options.base_layers,
        chain=options.chain,
        rate=options.learning_rate,
        discount=options.discount,
        smoothing=options.smoothing,
        link_factor=1 / math.sqrt(options.units),
    )


def step_size(rule: Rule, updates: int) -> float:
    """A layer's step at its nth update, with Adam's bias correction."""
    settled = max(rule.least_step, 1 / math.sqrt(1 + updates / SETTLING))
    first = FIRST_DECAY ** float(updates) if updates < _FIRST_FADED else 0.0
    second = SECOND_DECAY ** float(updates) if updates < _SECOND_FADED else 0.0
    return rule.rate * settled * math.sqrt(1 - second) / (1 - first)
