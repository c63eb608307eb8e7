"""Naive Bayes, on a normal curve for each feature and class."""

import math

import numpy as np

from latelearn.features.scaling import Scaler
from latelearn.features.schema import Schema
from latelearn.jit.compiled import kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import PREDICT
from latelearn.models.panel.part import Member, Step, Votes
from latelearn.models.panel.shared.curves import (
    LOG_PEAK,
    LOG_ROWS,
    MEAN,
    PRECISION,
    ROWS,
    Curves,
    Normals,
    standard,
)

# Features repeat each other, so the second expert takes a cube root of the likelihood.
_PLAIN, _TEMPERED = range(2)


class Bayes(Member):
    experts = 2

    def build(self) -> None:
        self._curves = self.panel.need(Curves)

    def calls(self) -> dict[int, Call]:
        curves = self._curves
        return {PREDICT: (_vote, curves.learnt, curves.scaling.learnt.scaler, self.votes)}

    def size(self, schema: Schema) -> tuple[int, int]:
        return 3 * len(schema.columns) * len(schema.classes), 0


@kernel
def _vote(step: Step, normals: Normals, scaler: Scaler, votes: Votes) -> bool:
    curves, cast, classes, present = normals.curves, votes.cast, step.classes, 0
    for c in range(classes):
        cast[c, _PLAIN] = 0.0  # the log-likelihood, until the end
    for entry in range(len(step.indices)):
        index = step.indices[entry]
        if scaler.seen[index] > 0:
            present += 1
            value = standard(scaler, index, step.values[entry])
            for c in range(classes):
                gap = value - curves[index, c, MEAN]
                misfit = gap * gap * (curves[index, c, PRECISION] + np.float32(0.5))
                cast[c, _PLAIN] += curves[index, c, LOG_PEAK] - misfit
    highest = -np.inf
    for c in range(classes):
        cast[c, _PLAIN] -= present * normals.classes[c, LOG_ROWS]
        highest = max(highest, cast[c, _PLAIN])
    plain = tempered = 0.0
    for c in range(classes):
        root = math.exp(np.float32(max(cast[c, _PLAIN] - highest, -45.0) / 3))
        prior = normals.classes[c, ROWS]
        cast[c, _PLAIN], cast[c, _TEMPERED] = prior * root * root * root, prior * root
        plain += cast[c, _PLAIN]
        tempered += cast[c, _TEMPERED]
    for c in range(classes):
        cast[c, _PLAIN] /= plain
        cast[c, _TEMPERED] /= tempered
    return False
