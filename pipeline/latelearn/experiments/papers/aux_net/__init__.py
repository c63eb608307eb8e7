"""The experiments of the Aux-Net paper."""

from latelearn.experiments.papers.aux_net import departures, digits, italy

EXPERIMENTS = [*italy.EXPERIMENTS, digits.EXPERIMENT, departures.EXPERIMENT]
