"""The experiments of the Aux-Net paper."""

from latelearn.research.aux_net import departures, digits, italy

EXPERIMENTS = [*italy.EXPERIMENTS, digits.EXPERIMENT, departures.EXPERIMENT]
