"""What a team would run on a business stream instead: LightGBM, refitted, or Vowpal Wabbit."""

import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse, special
from vowpalwabbit import Workspace  # type: ignore[import-untyped]

from benchmarks.business_streams import BusinessStream
from latelearn.jit.arrays import F64

_REFITS = 50
_FEWEST_ROWS_APART = 500
_MOST_PAIRED = 60  # features
_WORD = r"\w+"


class Outcome(NamedTuple):
    loss: float
    cpu: float  # seconds


def timed(method: Callable[..., F64], stream: BusinessStream, *settings: Any) -> Outcome:
    began = time.process_time()
    answers = method(stream, *settings)
    return Outcome(stream.loss(answers), time.process_time() - began)


def best_lightgbm(stream: BusinessStream) -> Outcome:
    """Fitted on all the labels so far or on a tenth of the stream, whichever does better."""
    rows = len(stream.labels)
    return min(timed(_refitted_lightgbm, stream, window) for window in (rows, rows // 10))


def best_wabbit(stream: BusinessStream) -> Outcome:
    """With all pairs of features or none, whichever does better."""
    choices = ("", "-q ::") if stream.features.shape[1] <= _MOST_PAIRED else ("",)
    return min(timed(_wabbit, stream, pairs) for pairs in choices)


def _refitted_lightgbm(stream: BusinessStream, window: int) -> F64:
    rows, classes, known_from = len(stream.labels), stream.classes, stream.known_from()
    matrix, categories = _matrix(stream)
    settings = {
        "objective": {0: "regression", 2: "binary"}.get(classes, "multiclass"),
        "num_class": classes if classes > 2 else 1,
        "learning_rate": 0.2 if classes > 2 else 0.08,
        "num_iterations": 40 if classes > 2 else 100,
        "num_leaves": 31,
        "max_bin": 63,
        "lambda_l2": 5,
        "feature_fraction": 0.7,
        "num_threads": 1,
        "verbose": -1,
    }
    answers = np.full((rows, classes), 1 / classes) if classes else np.zeros(rows)
    order, step = np.argsort(known_from, kind="stable"), max(_FEWEST_ROWS_APART, rows // _REFITS)
    for first in range(step, rows, step):
        known = order[known_from[order] <= first][-window:]
        if len(known) > 1:
            data = lightgbm.Dataset(
                matrix[known], stream.labels[known], categorical_feature=categories
            )
            given = np.asarray(lightgbm.train(settings, data).predict(matrix[first : first + step]))
            answers[first : first + step] = np.c_[1 - given, given] if classes == 2 else given
    return answers


def _matrix(stream: BusinessStream) -> tuple[Any, list[int]]:
    """The features as numbers, and which columns are the codes of categories."""
    table = stream.features.drop(columns=list(stream.recipe.text))
    names = table.select_dtypes(exclude="number").columns
    codes = {name: pd.factorize(table[name])[0] for name in names}
    matrix = table.assign(**codes).to_numpy(float)
    for name in stream.recipe.text:
        words = stream.features[name].str.lower().str.findall(_WORD).explode().dropna()
        counts = sparse.csr_matrix(
            (np.ones(len(words)), (words.index, pd.factorize(words)[0])), (len(table), len(words))
        )
        matrix = sparse.hstack([matrix, counts[:, : words.nunique()]], "csr")
    return matrix, [i for i, name in enumerate(table.columns) if name in names]


def _wabbit(stream: BusinessStream, pairs: str) -> F64:
    classes, lines, known_from = stream.classes, _lines(stream), stream.known_from()
    task = {0: "", 2: "--loss_function logistic"}.get(
        classes, f"--loss_function logistic --oaa {classes} --probabilities"
    )
    targets = {0: stream.labels, 2: 2 * stream.labels - 1}.get(classes, stream.labels + 1)
    workspace = Workspace(f"--quiet -b 22 {task} {pairs}")
    due, answers = np.argsort(known_from, kind="stable").tolist()[::-1], []
    for row, line in enumerate(lines):
        while due and known_from[due[-1]] <= row:
            learnt = due.pop()
            workspace.learn(f"{targets[learnt]:.10g} {lines[learnt]}")
        answers.append(workspace.predict(line))
    workspace.finish()
    given = np.array(answers)
    return special.expit(np.c_[-given, given]) if classes == 2 else given


def _lines(stream: BusinessStream) -> list[str]:
    """Numbers are standardised by the rows so far."""
    numbers = stream.features.select_dtypes("number")
    so_far = numbers.expanding()
    scaled = ((numbers - so_far.mean()) / so_far.std()).replace([np.inf, -np.inf], np.nan)
    columns = []
    for i, (name, values) in enumerate(stream.features.items()):
        if name in stream.recipe.text:
            columns.append([" ".join(re.findall(_WORD, text.lower())) for text in values])
        elif name in numbers:
            columns.append([f"n{i}:{value:.5g}" for value in scaled[name].fillna(0)])
        else:
            columns.append([f"c{i}={code}" for code in pd.factorize(values)[0]])
    return ["| " + " ".join(fields) for fields in zip(*columns, strict=True)]
