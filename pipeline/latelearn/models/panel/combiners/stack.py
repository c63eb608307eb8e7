"""Makes one answer of the mixture's and those of the other members.

Their answers are first averaged, with shares that follow the loss. A small regression then corrects
the average: it may sharpen or soften it, lean towards a member, and follow the labels' recent
level. For classes it works on log probabilities and minimises log loss, which calibrates the
result even where a class is rare. For numbers it minimises squared error, or for a median absolute
error.

Both learn from the answers given on arrival, which wait in the context. With more than four
classes the context holds the likeliest three, and the rest as one.

Where classes come in runs, their mix *swings* while a row waits. A run's labels then say nearly the
same thing, about a time that is over. So each counts for less, and the members that are
refitted, which remember every class, are kept in play.
"""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.jit import lanes
from latelearn.jit.arrays import F32, check_range
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.contract import Standing
from latelearn.models.panel.combiners.mixture import Mixture
from latelearn.models.panel.combiners.pooling import (
    AVERAGE,
    FIRST_VOTE,
    LISTED,
    SCORED,
    SWING,
    VOTE_WIDTH,
    Scratch,
    Voters,
    Weights,
    combine,
)
from latelearn.models.panel.combiners.stack_training import (
    FOR_CLASSES,
    FOR_NUMBERS,
    train_class,
    train_number,
)
from latelearn.models.panel.part import Assembly, Combiner, Kept, Member, Sizes, Votes
from latelearn.models.panel.shared.labels import USUAL, Labels

_MIXTURE_SHARE = 0.7


class Stack(Combiner):
    learnt: Weights

    def __init__(self, panel: Assembly, name: str, members: list[Member], mixture: Mixture | None):
        self._has_mixture = mixture is not None
        super().__init__(panel, name, members)
        if mixture:
            mixture.share = self.learnt.shares[:1]

    def build(self) -> None:
        self._labels = self.panel.need(Labels)
        self._first_shares = np.array([_MIXTURE_SHARE, *(member.share for member in self.members)])
        voters = len(self._first_shares)
        self.context_width = FIRST_VOTE + (voters + USUAL) * VOTE_WIDTH
        variance, _ = FOR_NUMBERS if self.panel.is_regression else FOR_CLASSES
        identity = np.eye(voters + AVERAGE + 1)
        self.learnt = Weights(
            shares=self._first_shares.copy(),
            right=np.zeros(voters),
            weights=identity[-1].copy(),
            covariance=variance * identity,
            totals=np.zeros(SWING + 1),
        )

    def context_kinds(self) -> list[Kept]:
        vote = [Kept.NUMBER] if self.panel.is_regression else [Kept.PROBABILITY] * 2
        vote += [Kept.NOTHING] * (VOTE_WIDTH - len(vote))
        classes = [Kept.COUNT, Kept.NOTHING, Kept.COUNT, Kept.NOTHING]  # the first listed is 0
        return classes + vote * (len(self._first_shares) + USUAL)

    def resize(self, sizes: Sizes) -> None:
        inputs, width = len(self.learnt.weights), max(sizes.classes, VOTE_WIDTH)
        by_both, by_class, by_input = map(np.zeros, ((2, inputs, width), (3, width), (2, inputs)))
        self._work = Scratch._make((*by_both, *by_class, *by_input, np.zeros(LISTED, np.int64)))
        self._voters = Voters(
            self._first_shares,
            np.array([False, *(member.reads_words for member in self.members)]),
            np.array([False, *(member.is_refitted for member in self.members)]),
            np.array([self._has_mixture]),
            lanes.zeros(len(self._first_shares), sizes.classes, lanes.WIDTH),
        )

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self._voters, self._work, self._labels.learnt, self.first_context
        of_mean = self.panel.of_mean
        train = (train_number, *arguments, of_mean)
        return {
            PREDICT: (combine, *arguments, of_mean),
            LEARN: train if self.panel.is_regression else (train_class, *arguments),
        }

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        classes = max(1, len(schema.classes))
        check_range("context", contexts[:, 0], classes + 1)
        check_range("context", contexts[:, 1:FIRST_VOTE], classes)

    def votes_of(self, member: Member) -> Votes:
        voter = 1 + self.members.index(member)
        share = self.learnt.shares[voter : voter + 1]
        return Votes(self._voters.cast[voter], share, np.zeros(1, np.int64))

    def standing(self, member: Member) -> Standing:
        own, voter = self.learnt, 1 + self.members.index(member)
        accuracy = min(1.0, float(own.right[voter] / max(own.totals[SCORED], 1)))
        return Standing(
            accuracy, float(own.shares[voter] / own.shares[0 if self._has_mixture else 1 :].sum())
        )
