"""The settings of Aux-Net and ODL."""

from typing import Annotated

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
