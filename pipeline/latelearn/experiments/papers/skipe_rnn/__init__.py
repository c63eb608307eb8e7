"""The experiments of SkipE-RNN's paper, and an ablation."""

from latelearn.experiments.papers.skipe_rnn.ablation import ABLATION
from latelearn.experiments.papers.skipe_rnn.late import TABLE_2
from latelearn.experiments.papers.skipe_rnn.never import TABLE_4

EXPERIMENTS = [TABLE_2, TABLE_4, ABLATION]
