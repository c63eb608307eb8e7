"""Compiles the kernels of every built-in model. The image's build runs it."""

from latelearn.models.registry import MODELS
from latelearn.models.spec import ModelSpec
from latelearn.warm_up import warm_up

for name in MODELS:
    for balanced in (False, True):
        warm_up(ModelSpec(name=name, balanced=balanced, base_features=("x",) * (name == "aux-net")))
warm_up(ModelSpec(name="panel", task="regression"))
