"""Table 2: labels that come late, with streams predicted in chunks."""

import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from latelearn.jit.arrays import F64
from latelearn.research.experiment import (
    Cell,
    Chart,
    Curve,
    Experiment,
    Findings,
    Job,
    ResultTable,
    Setup,
    Spread,
)
from latelearn.research.skipe_rnn import tanh_rnn
from latelearn.research.skipe_rnn.trials import (
    CHUNK,
    TITLES,
    Outcome,
    Score,
    Trial,
    accuracy,
    arrays,
    jobs_of,
    mean_steps,
    size,
)

DELAYS = ("0", "50", "500")
RIVALS = ("PNN", "DEN", "HAT", "OMC-Boosting", "Learn++.NSE")
_RNN = "tanh RNN"


class Published(NamedTuple):
    accuracy: tuple[float, float, float]  # by delay
    seconds: tuple[float, float, float]
    units: int
    parameters: int
    rnn: float
    rnn_units: int
    rivals: tuple[float | None, ...]


PUBLISHED = {
    "electricity": Published(
        (77.75, 75.01, 74.90),
        (19.22, 30.92, 24.95),
        4,
        46,
        65.12,
        4,
        (57.84, 56.54, 56.63, 77.12, 77.18),
    ),
    "hyperplane": Published(
        (92.45, 90.95, 91.86),
        (39.66, 77.48, 68.47),
        2,
        16,
        76.55,
        4,
        (85.07, 91.83, 77.9, 86.18, 90.35),
    ),
    "sea": Published(
        (91.17, 88.65, 87.53),
        (33.81, 63.06, 57.34),
        2,
        14,
        75.17,
        4,
        (84.87, 79.95, 74.65, 87.86, 90.17),
    ),
    "permuted-mnist": Published(
        (84.01, 81.49, 81.66),
        (549.76, 592.62, 596.24),
        79,
        63_000,
        69.62,
        250,
        (64.42, 52.08, 59.64, 35.58, None),
    ),
}

_Results = Mapping[Any, Sequence[Any]]


class RNNOutcome(NamedTuple):
    score: Score
    parameters: int
    seconds: float


def run_tanh_rnn(data: str, seed: int, data_dir: Path | None) -> RNNOutcome:
    matrix, labels = arrays(data, seed, data_dir)
    weights = tanh_rnn.new_weights(
        matrix.shape[1], PUBLISHED[data].rnn_units, labels.max() + 1, seed
    )
    began = time.perf_counter()
    hits = tanh_rnn.hits(weights, matrix, labels, CHUNK)
    score = Score(
        100 * float(np.concatenate(hits).mean()), np.array([100 * h.mean() for h in hits])
    )
    return RNNOutcome(score, sum(array.size for array in weights), time.perf_counter() - began)


def p_value(ours: F64, theirs: F64) -> float:
    """Wilcoxon's signed-rank test of whether `ours` are the higher."""
    if np.array_equal(ours, theirs):
        return 1.0
    return float(wilcoxon(ours, theirs, alternative="greater").pvalue)


def _jobs(setup: Setup) -> dict[Any, list[Job]]:
    jobs: dict[Any, list[Job]] = {}
    for data in PUBLISHED:
        jobs |= {(data, delay): jobs_of(Trial(data, delay, CHUNK), setup) for delay in DELAYS}
        jobs[data, _RNN] = [Job(run_tanh_rnn, (data, seed, setup.data_dir)) for seed in setup.seeds]
    return jobs


def _accuracies(results: _Results) -> ResultTable:
    rows: list[list[Cell]] = []
    pairs = []
    for data, paper in PUBLISHED.items():
        for delay, published in zip(DELAYS, paper.accuracy, strict=True):
            outcomes: Sequence[Outcome] = results[data, delay]
            ours, first = accuracy(outcomes), outcomes[0]
            baselines = first.no_change.accuracy, first.majority.accuracy
            rows.append([TITLES[data], delay, ours, published, ours.mean - published, *baselines])
            pairs.append((ours.mean, published))
    mean, published = map(statistics.fmean, zip(*pairs, strict=True))
    rows.append(["mean", "", mean, published, mean - published, None, None])
    figures = {
        "ours": ".2f",
        "published": ".2f",
        "lead": "+.2f",
        "no-change": ".2f",
        "majority": ".2f",
    }
    return ResultTable(
        "SkipE-RNN, Table 2: accuracy (%) with late labels",
        {"data": "", "delay": ""} | figures,
        rows,
        f"Chunks of {CHUNK} rows, the first not scored. ± is the deviation over seeds.",
    )


def _sizes(results: _Results) -> ResultTable:
    rows: list[list[Cell]] = []
    for data, paper in PUBLISHED.items():
        for delay, published in zip(DELAYS, paper.seconds, strict=True):
            units, parameters, seconds = size(results[data, delay])
            rows.append(
                [
                    TITLES[data],
                    delay,
                    units,
                    paper.units,
                    parameters,
                    paper.parameters,
                    seconds,
                    published,
                ]
            )
    figures = {
        "units": ".1f",
        "published units": "d",
        "parameters": ",.0f",
        "published parameters": ",d",
        "seconds": ".2f",
        "published seconds": ".0f",
    }
    return ResultTable(
        "SkipE-RNN, Table 2: final size, and time",
        {"data": "", "delay": ""} | figures,
        rows,
        "Parameters leave out the autoencoder's. The published times are from another machine.",
    )


def _baselines(results: _Results) -> ResultTable:
    rows: list[list[Cell]] = []
    for data, paper in PUBLISHED.items():
        outcomes: Sequence[Outcome] = results[data, "0"]
        rnn: Sequence[RNNOutcome] = results[data, _RNN]
        ours = mean_steps(outcome.model for outcome in outcomes)
        rivals = (
            mean_steps(run.score for run in rnn),
            outcomes[0].no_change.steps,
            outcomes[0].majority.steps,
        )
        figures = (
            Spread.of(run.score.accuracy for run in rnn),
            paper.rnn,
            paper.rnn_units,
            rnn[0].parameters,
            statistics.fmean(run.seconds for run in rnn),
        )
        rows.append([TITLES[data], *figures, *(p_value(ours, theirs) for theirs in rivals)])
    columns = {
        "data": "",
        _RNN: ".2f",
        "published": ".2f",
        "units": "d",
        "parameters": ",d",
        "seconds": ".1f",
    }
    return ResultTable(
        "SkipE-RNN, Table 2: the tanh RNN, and Wilcoxon tests, at delay 0",
        columns | {f"p, {name}": ".1g" for name in (_RNN, "no-change", "majority")},
        rows,
        "p under 0.05 says that SkipE-RNN is the better. "
        "One-sided, paired by chunk, on means over seeds.",
    )


def _rivals(results: _Results) -> ResultTable:
    return ResultTable(
        "SkipE-RNN, Table 2: the other rivals at delay 0, as published",
        {"data": "", "ours": ".2f"} | dict.fromkeys(RIVALS, ".2f"),
        [
            [TITLES[data], accuracy(results[data, "0"]).mean, *paper.rivals]
            for data, paper in PUBLISHED.items()
        ],
    )


def _conclude(results: _Results) -> Findings:
    units, chunks = [], []
    for data in PUBLISHED:
        runs: dict[str, Sequence[Outcome]] = {f"delay {d}": results[data, d] for d in DELAYS}
        rows = runs["delay 0"][0].rows.tolist()
        curves = [Curve(name, rows, run[0].units.tolist()) for name, run in runs.items()]
        units.append(Chart(TITLES[data], "rows", "hidden units, first seed", curves))
        curves = [
            Curve(name, rows, mean_steps(o.model for o in run).tolist())
            for name, run in runs.items()
        ]
        rnn = mean_steps(run.score for run in results[data, _RNN]).tolist()
        curves.append(Curve(f"{_RNN}, delay 0", rows, rnn, dashed=True))
        chunks.append(Chart(TITLES[data], "rows", "accuracy of the chunk (%)", curves))
    tables = [table(results) for table in (_accuracies, _sizes, _baselines, _rivals)]
    return Findings(tables, {"skipe-rnn-units": units, "skipe-rnn-late": chunks})


TABLE_2 = Experiment("skipe-rnn-table-2", _jobs, _conclude)
