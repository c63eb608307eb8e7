"""The experiments of the Aux-Net paper."""

from latelearn.experiments.papers.experiment import Experiment

EXPERIMENTS: list[Experiment] = []
