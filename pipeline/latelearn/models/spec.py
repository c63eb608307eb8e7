"""What a user chooses about a model. Light enough for `--help` to import."""

from typing import Any, Literal

import msgspec

from latelearn.core.labels import Label

Task = Literal["classification", "regression"]
Backend = Literal["numba", "torch"]


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    """Everything needed to build a model. It is stored with the model's state."""

    name: str = "skipe-rnn"
    task: Task = "classification"
    seed: int = 0
    backend: Backend = "numba"
    base_features: tuple[str, ...] = ()
    balanced: bool = False
    positive: Label | None = None  # the class that thresholds and ranking scores are about
    threshold: float | None = None
    alert_rate: float | None = None
    # The model's own settings. Values from the command line are text, and the model converts them.
    options: dict[str, Any] = {}
