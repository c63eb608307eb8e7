"""Table 4: no labels after the first few, over a range of how many those are."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latelearn.errors import DataError
from latelearn.jit.arrays import I64
from latelearn.research.experiment import (
    Cell,
    Chart,
    Curve,
    Experiment,
    Findings,
    Job,
    ResultTable,
    Setup,
)
from latelearn.research.skipe_rnn import neighbours
from latelearn.research.skipe_rnn.trials import (
    INITIAL_LABELS,
    TITLES,
    Outcome,
    Score,
    Trial,
    accuracy,
    arrays,
    jobs_of,
    mean_steps,
    size,
    step_length,
)

BASELINES = ("Static", "Sliding", "SCARGC")
OPTIONAL = "ug-2c-5d"
POSITIONS = (0, 0.25, 0.5, 0.75, 1)  # in the range of first labels


class Published(NamedTuple):
    baselines: tuple[float | None, ...] = (None,) * len(BASELINES)
    accuracy: float | None = None
    seconds: float | None = None


PUBLISHED = {
    "1cht": Published((91.96, 99.24, 99.31), 99.34, 5.33),
    "2cht": Published((54.03, 85.44, 86.13), 88.74, 5.80),
    "gears-2c-2d": Published((93.62, 99.86, 95.60), 95.61, 72.27),
    "mg-2c-2d": Published((49.00, 90.40, 61.91), 87.31, 68.02),
    OPTIONAL: Published((68.81, 89.91, 79.98), 91.92, 71.40),
    "noaa": Published((66.19, 72.01, 68.37), 73.04, 6.84),
    "1csurr": Published(),  # two more of Souza et al.'s streams, which the paper did not use
    "4cre-v2": Published(),
}


def run_baselines(data: str, data_dir: Path | None) -> list[Score]:
    """In the order of `BASELINES`. None of them is random."""
    matrix, labels = arrays(data, 0, data_dir)
    stream = matrix.astype(np.float64), labels, INITIAL_LABELS
    step = np.arange(INITIAL_LABELS, len(labels)) // step_length(len(labels))

    def score(guesses: I64) -> Score:
        hits = guesses == labels[INITIAL_LABELS:]
        return Score(
            100 * hits.mean(), np.array([100 * hits[step == s].mean() for s in np.unique(step)])
        )

    scargc = [score(neighbours.scargc(*stream, clusters)) for clusters in (1, 2)]
    best = max(scargc, key=lambda score: score.accuracy)
    return [score(neighbours.static(*stream)), score(neighbours.sliding(*stream)), best]


def run_optional(setup: Setup) -> tuple[list[Outcome], list[Score]] | None:
    """All runs on the stream that may be out of reach, as one job, so that it is sought once."""
    try:
        baselines = run_baselines(OPTIONAL, setup.data_dir)
    except DataError:
        return None
    return [job.function(*job.arguments) for job in _runs(OPTIONAL, setup)], baselines


def _runs(data: str, setup: Setup) -> list[Job]:
    """First those with as many labels as the baselines have, for the plot."""
    trials = (Trial(data, "never", position=position) for position in (None, *POSITIONS))
    return [job for trial in trials for job in jobs_of(trial, setup)]


def _jobs(setup: Setup) -> dict[Any, list[Job]]:
    required = {
        data: [*_runs(data, setup), Job(run_baselines, (data, setup.data_dir))]
        for data in PUBLISHED
        if data != OPTIONAL
    }
    return required | {OPTIONAL: [Job(run_optional, (setup,))]}


def _conclude(results: Mapping[Any, Sequence[Any]]) -> Findings:
    ours: list[list[Cell]] = []
    theirs: list[list[Cell]] = []
    charts = []
    note = (
        f"Each stream is run with {1 + len(POSITIONS)} numbers of first labels, which are not "
        "scored. Least and greatest are over those and the seeds, and the lead is the least's."
    )
    for data, paper in PUBLISHED.items():
        found = results[data][0] if data == OPTIONAL else (results[data][:-1], results[data][-1])
        if found is None:
            note += f" {TITLES[data]} was not run: its file could not be had."
            continue
        outcomes, baselines = found
        score = accuracy(outcomes)
        counts, least = [o.first_labels for o in outcomes], min(score.values)
        figures = f"{min(counts)} to {max(counts):,}", score, least, max(score.values)
        lead = None if paper.accuracy is None else least - paper.accuracy
        others = paper.accuracy, lead, outcomes[0].majority.accuracy
        ours.append([TITLES[data], *figures, *others, *size(outcomes), paper.seconds])
        pairs = zip((baseline.accuracy for baseline in baselines), paper.baselines, strict=True)
        theirs.append([TITLES[data], *(figure for pair in pairs for figure in pair)])
        rows = outcomes[0].rows.tolist()
        shown = mean_steps(o.model for o in outcomes if o.first_labels == INITIAL_LABELS)
        curves = [Curve("SkipE-RNN", rows, shown.tolist())]
        for name, baseline in zip(BASELINES, baselines, strict=True):
            curves.append(Curve(name, rows, baseline.steps.tolist(), dashed=True))
        charts.append(Chart(TITLES[data], "rows", "accuracy of the step (%)", curves))
    columns = {"data": "", "first labels": "", "ours": ".2f", "least": ".2f", "greatest": ".2f"}
    columns |= {"published": ".2f", "lead": "+.2f", "majority": ".2f"}
    columns |= {"units": ".1f", "parameters": ".0f", "seconds": ".2f", "published seconds": ".0f"}
    tables = [
        ResultTable("SkipE-RNN, Table 4: accuracy (%) when labels never come", columns, ours, note),
        ResultTable(
            "SkipE-RNN, Table 4: the baselines",
            {"data": ""} | {h: ".2f" for name in BASELINES for h in (name, f"published {name}")},
            theirs,
            f"They have {INITIAL_LABELS} first labels, and Sliding every later one at once. "
            "SCARGC has the better of one and two clusters a class.",
        ),
    ]
    return Findings(tables, {"skipe-rnn-never": charts})


TABLE_4 = Experiment("skipe-rnn-table-4", _jobs, _conclude)
