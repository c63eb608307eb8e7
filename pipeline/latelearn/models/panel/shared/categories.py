"""Categories, such as airports or merchants, as numbers: two target encodings and a code.

A category has the mean of all its labels' residuals, for the boosted trees, and a mean that fades,
for the sparse regression. A row keeps both in its context, so it is learnt as it was predicted.

The commonest categories of a feature also get a small code, on which trees can split.
"""

from typing import NamedTuple

import numpy as np

from latelearn.features import target_encoder
from latelearn.features.schema import Schema
from latelearn.features.table import is_word, token_feature
from latelearn.features.target_encoder import Outcome, Rule, encode, labels_seen
from latelearn.jit.arrays import F64, I64, U64, State, prefixed, section
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.hash_table import Entries, combined, has_room, prefetch_entry
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.part import Kept, Part, Step
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.labels import InHand, Labels, Record

FEATURES = 64  # that have codes
ENCODED = 16  # features that have target encodings too
CODES = 63  # 0 stands for every category without one
_MEAN = Rule(prior=1 / 5, noise=1.0)  # five labels' worth of belief that it is like the rest
_FADING_MEAN = _MEAN._replace(fade=1 / 300)
_MEAN_KEY, _FADING_KEY = np.uint64(0), np.uint64(1)
_EARNS_CODE = 3.5  # labels
_UNUSED = 50_000  # labels, after which a code or a feature's place may go to another
_LEVELS, _REACH = 4095, 4.0  # two means within ±_REACH share one float32 of the context


class Codes(NamedTuple):
    feature: I64  # by place: its hash plus 1, or 0 while the place is free
    token: U64  # [place, code], as is the next
    latest: I64  # that of code 0 is the feature's own
    cursor: I64  # by place: the code that was last offered


class Summary(NamedTuple):
    """Scratch: the row in hand, by its features' places. NaN where it lacks one."""

    code: F64
    mean: F64
    fading_mean: F64


class Categories(Part):
    context_width = ENCODED
    learnt: Codes

    def build(self) -> None:
        self._labels, self._weights = self.panel.need(Labels), target_encoder.new_weights()
        self.summary = Summary(np.zeros(FEATURES), np.zeros(ENCODED), np.zeros(ENCODED))
        self.learnt = Codes(
            np.zeros(FEATURES, np.int64),
            np.zeros((FEATURES, CODES), np.uint64),
            np.zeros((FEATURES, CODES), np.int64),
            np.zeros(FEATURES, np.int64),
        )

    def context_kinds(self) -> list[Kept]:
        return [Kept.BY_TOKEN] * ENCODED

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self._weights.entries, self.summary, self.first_context
        return {
            PREDICT: (_encode, *arguments, self._labels.learnt),
            LEARN: (_train, *arguments, self._labels.in_hand),
        }

    def attend(self) -> bool:
        if is_full := self._weights.free < 2 * FEATURES:
            self._weights.make_room()
        return is_full

    def state(self) -> State:
        return super().state() | prefixed("weights", self._weights.state())

    def restore(self, state: State, schema: Schema) -> None:
        super().restore(state, schema)
        self._weights.restore(section("weights", state))


@inner
def _place(feature: I64, token: np.uint64) -> int:
    """That of a category's feature, or -1."""
    wanted = token_feature(token) + 1
    for place in range(0 if is_word(token) else FEATURES):
        if feature[place] == wanted:
            return place
    return -1


@inlined
def _level(mean: float) -> int:
    return round((min(_REACH, max(-_REACH, mean)) / _REACH + 1) * (_LEVELS // 2))


@inlined
def _mean(level: int) -> float:
    return (level / (_LEVELS // 2) - 1) * _REACH


@inner
def _prefetch(weights: Entries, tokens: U64) -> None:
    for token in tokens:
        if not is_word(token):
            prefetch_entry(weights, combined(token, _MEAN_KEY))
            prefetch_entry(weights, combined(token, _FADING_KEY))


@kernel
def _encode(
    step: Step, codes: Codes, weights: Entries, out: Summary, at: int, record: Record
) -> bool:
    now = int(record.totals[labels.COUNT])
    _prefetch(weights, step.tokens)
    for i in range(len(step.tokens)):
        place, token = _place(codes.feature, step.tokens[i]), step.tokens[i : i + 1]
        if 0 <= place < ENCODED:
            mean = encode(weights, token, _MEAN_KEY, _MEAN, now)[0]
            fading = encode(weights, token, _FADING_KEY, _FADING_MEAN, now)[0]
            step.context[at + place] = 1 + _level(mean) * _LEVELS + _level(fading)
    _summarise(step, codes, at, out)
    return False


@inner
def _summarise(step: Step, codes: Codes, at: int, out: Summary) -> None:
    for place in range(ENCODED):
        packed = int(step.context[at + place]) - 1
        out.mean[place] = _mean(packed // _LEVELS) if packed >= 0 else np.nan
        out.fading_mean[place] = _mean(packed % _LEVELS) if packed >= 0 else np.nan
    for place in range(FEATURES):
        out.code[place] = np.nan
    for token in step.tokens:
        place = _place(codes.feature, token)
        if place >= 0:
            out.code[place] = _code(codes, place, token)


@inlined
def _code(codes: Codes, place: int, token: np.uint64) -> int:
    found = 0
    for code in range(CODES):
        found = max(found, code * (codes.token[place, code] == token))
    return found


@kernel
def _train(
    step: Step, codes: Codes, weights: Entries, out: Summary, at: int, in_hand: InHand
) -> bool:
    _prefetch(weights, step.tokens)
    _summarise(step, codes, at, out)
    label, now = in_hand.label, int(in_hand.label[labels.COUNT_BEFORE])
    outcome = Outcome(label[labels.RESIDUAL], label[labels.FORMER_RESIDUAL], step.weight)
    for i in range(len(step.tokens)):
        token, alone = step.tokens[i], step.tokens[i : i + 1]
        place = -1 if is_word(token) else _admit(codes, token, now)
        if 0 <= place < ENCODED:
            target_encoder.train(weights, alone, _FADING_KEY, _FADING_MEAN, now, outcome)
        if place >= 0:
            target_encoder.train(weights, alone, _MEAN_KEY, _MEAN, now, outcome)
            if labels_seen(weights, token, _MEAN_KEY) >= _EARNS_CODE:
                _renew_code(codes, place, token, now)
    return not has_room(weights, 2 * FEATURES)


@inlined
def _admit(codes: Codes, token: np.uint64, now: int) -> int:
    """The place of a token's feature, which gets one if any is free or has fallen out of use."""
    place = _place(codes.feature, token)
    for other in range(FEATURES if place < 0 else 0):
        if codes.feature[other] == 0 or now - codes.latest[other, 0] > _UNUSED:
            place, codes.feature[other] = other, token_feature(token) + 1
            break
    if place >= 0:
        codes.latest[place, 0] = now
    return place


@inlined
def _renew_code(codes: Codes, place: int, token: np.uint64, now: int) -> None:
    """A category that has no code is offered the next, and takes it if it is out of use."""
    code = _code(codes, place, token)
    if not code:
        code = codes.cursor[place] = codes.cursor[place] % (CODES - 1) + 1
        if codes.token[place, code] != 0 and now - codes.latest[place, code] < _UNUSED:
            return
    codes.token[place, code], codes.latest[place, code] = token, now
