"""The experiments of SkipE-RNN's paper, and an ablation."""

from latelearn.research.skipe_rnn.ablation import ABLATION
from latelearn.research.skipe_rnn.late import TABLE_2
from latelearn.research.skipe_rnn.never import TABLE_4

EXPERIMENTS = [TABLE_2, TABLE_4, ABLATION]
