"""What a user can choose about SkipE-RNN."""

from typing import Annotated, Literal, NamedTuple

import msgspec

MAX_UNITS = 128


class Options(msgspec.Struct, frozen=True):
    mapping: bool = True  # lend labels to unlabelled rows
    tracking: bool = True  # follow drift while labels are away; needs `mapping`
    lent_labels: Literal["trusted", "always"] = "trusted"  # when the network learns from them
    late_labels: bool = True  # learn from a true label even if its row was lent one
    skip: bool = True  # the lent label and the latest true one reach the output
    trends: bool = True  # each feature's distance from its recent level is an input
    averaging: bool = True  # predict with weights averaged over about the labels' delay
    units: Annotated[int, msgspec.Meta(ge=0, le=MAX_UNITS)] = 0  # 0: grow and prune
    eta: Annotated[float, msgspec.Meta(gt=0, le=4)] = 1.0  # η of eq. 2
    penalty: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.001  # λ of eq. 5


class Settings(NamedTuple):
    """The options and the seed, as kernels take them."""

    seed: int
    mapping: bool
    tracking: bool
    always_lend: bool
    late_labels: bool
    skip: bool
    trends: bool
    averaging: bool
    units: int
    eta: float
    penalty: float


def settings_of(options: Options, seed: int) -> Settings:
    values = msgspec.structs.asdict(options)
    always_lend = values.pop("lent_labels") == "always"
    return Settings(seed=seed % 2**63, always_lend=always_lend, **values)
