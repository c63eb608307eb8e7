"""A row that `serve` has answered is scored by that answer, which is the one its caller got."""

import math

from latelearn.features.table import Table
from latelearn.formats.batches import Answer
from latelearn.formats.labels import Label, label_text


def impose(answer: Answer, table: Table, row: int, classes: list[Label]) -> None:
    if table.answer.shape[1] > 1:
        is_number = isinstance(answer.prediction, int | float)
        table.answer[row, 0] = answer.prediction if is_number else math.nan
        table.answer[row, 1:] = answer.interval or math.nan
        return
    texts = list(map(label_text, classes))
    table.probabilities[row, : len(texts)] = [answer.probabilities.get(t, 0) for t in texts]
    text = None if answer.prediction is None else label_text(answer.prediction)
    table.answer[row] = texts.index(text) if text in texts else math.nan
