"""Models by name. Each is imported only when it is asked for."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from latelearn.errors import SettingsError
from latelearn.models.spec import Backend, ModelSpec

if TYPE_CHECKING:
    from latelearn.models.contract import Model

MODELS: dict[str, dict[Backend, str]] = {
    "skipe-rnn": {"numba": "skipe_rnn.model:SkipERNN", "torch": "skipe_rnn.twin:SkipERNNTwin"},
    "aux-net": {"numba": "aux_net.model:AuxNet", "torch": "aux_net.twin:AuxNetTwin"},
    "odl": {"numba": "aux_net.model:ODL", "torch": "aux_net.twin:ODLTwin"},
    "panel": {"numba": "panel.model:Panel"},
}


def build(spec: ModelSpec, *, allow_pickle: bool = False) -> "Model":
    """A new model. `allow_pickle` lets one that can only be pickled be stored and restored."""
    model: Model
    if spec.balanced and spec.task == "regression":
        raise SettingsError("--balanced is for classification")
    if ":" in spec.name:
        from latelearn.models.own import build_own

        model = build_own(spec, allow_pickle=allow_pickle)
    else:
        module, name = _find(spec).split(":")
        kind: type[Model] = getattr(import_module(f"latelearn.models.{module}"), name)
        if spec.task not in kind.tasks:
            raise SettingsError(
                f"{spec.name} is a classifier: for --task regression, use the panel or a "
                "regressor of your own"
            )
        model = kind(spec)
    if spec.balanced:
        from latelearn.models.balanced import Balanced

        model = Balanced(model)
    return model


def _find(spec: ModelSpec) -> str:
    if spec.name not in MODELS:
        raise SettingsError(
            f"there is no model {spec.name!r}; choose {', '.join(MODELS)} or package.module:factory"
        )
    if spec.backend not in MODELS[spec.name]:
        raise SettingsError(f"{spec.name} has no {spec.backend} backend")
    if spec.backend == "torch" and find_spec("torch") is None:
        raise SettingsError("--backend torch needs torch: install latelearn with its torch extra")
    return MODELS[spec.name][spec.backend]
