"""A user's own model, named as `package.module:factory`."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from latelearn.errors import SettingsError
from latelearn.models.contract import Model
from latelearn.models.own.river_model import RiverModel
from latelearn.models.own.user_errors import raised_in
from latelearn.models.spec import ModelSpec

_CONVENTION = (
    "a factory takes (features, classes) and returns a torch.nn.Module, "
    "or takes nothing and returns a River classifier or regressor"
)


def build_own(spec: ModelSpec, *, allow_pickle: bool) -> Model:
    """The spec's options become the factory's keyword arguments."""
    factory = _imported(spec.name)
    keywords = {name: _parsed(value) for name, value in spec.options.items()}
    if "seed" in inspect.signature(factory).parameters:
        keywords.setdefault("seed", spec.seed)
    if _accepts(factory, **keywords):
        with raised_in(spec.name):
            made = factory(**keywords)
        if hasattr(made, "learn_one") and (
            hasattr(made, "predict_proba_one") or hasattr(made, "predict_one")
        ):
            return RiverModel(spec, made, allow_pickle=allow_pickle)
        if not hasattr(made, "state_dict"):
            raise SettingsError(f"{spec.name} returned a {type(made).__name__}: {_CONVENTION}")
    learning_rate = keywords.pop("learning_rate", None)
    if not _accepts(factory, 1, 2, **keywords):
        given = f" with the options {', '.join(spec.options)}" if spec.options else ""
        raise SettingsError(f"cannot use {spec.name}{given}: {_CONVENTION}")
    try:
        from latelearn.models.own.torch_model import TorchModel
    except ModuleNotFoundError:
        raise SettingsError(f"{spec.name} needs torch, which is not installed") from None
    return TorchModel(spec, lambda *sizes: factory(*sizes, **keywords), learning_rate)


def _imported(path: str) -> Callable[..., Any]:
    if "" not in sys.path:  # an installed command does not look in the working directory
        sys.path.append("")
    try:
        factory: Callable[..., Any] = pkgutil.resolve_name(path)
        inspect.signature(factory)
    except Exception as error:
        raise SettingsError(f"cannot load the factory {path}: {error}") from error
    return factory


def _parsed(value: Any) -> Any:
    """Options from the command line are text. What reads as JSON is taken as JSON."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        return value


def _accepts(factory: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(factory).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True
