"""The paper's four studies of Italy Power Demand: its Table 2, and Figures 4 to 7."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from latelearn.research.aux_net import trials
from latelearn.research.aux_net.trials import SIZE_COLUMNS, Outcome, Trial
from latelearn.research.experiment import (
    Cell,
    Chart,
    Curve,
    Experiment,
    Findings,
    ResultTable,
    Spread,
)
from latelearn_producers.settings import Scenario

_Results = Mapping[str, Sequence[Outcome]]
_italy = partial(Trial, "italy-power-demand", traced=True)
_ROWS, _ACCURACY, _LOSS = range(3)

# Accuracy and loss in the paper's Table 2
_PUBLISHED_BY_P = {
    1.0: (88.84, 0.5093),
    0.99: (88.11, 0.5165),
    0.95: (86.37, 0.5168),
    0.9: (82.43, 0.5456),
    0.8: (70.54, 0.6130),
    0.7: (62.40, 0.6788),
    0.6: (61.67, 0.6831),
    0.5: (59.56, 0.6975),
}
_PUBLISHED_BY_WIDTH = {24: (87.83, 0.4297), 12: (61.89, 0.6868)}
_TABLE_2 = {
    f"Aux-Net p={p:g}": (_italy(base=12, scenario=Scenario(availability=p)), published)
    for p, published in _PUBLISHED_BY_P.items()
} | {
    f"ODL on {width}": (_italy("odl", width=width), published)
    for width, published in _PUBLISHED_BY_WIDTH.items()
}
_BASES = range(1, 24)
_OBSOLETE, _SUDDEN = Scenario(obsolete_after=100), Scenario(sudden_at=201)


def _charts(results: _Results) -> list[Chart]:
    means = {name: np.mean([o.trace for o in runs], axis=0) for name, runs in results.items()}
    return [
        Chart(
            title,
            "rows",
            unit,
            [
                Curve(name, mean[:, _ROWS], mean[:, column], dashed=name.startswith("ODL"))
                for name, mean in means.items()
            ],
        )
        for title, unit, column in (("Accuracy so far", "%", _ACCURACY), ("Loss so far", "", _LOSS))
    ]


def _availability(results: _Results) -> Findings:
    rows: list[list[Cell]] = []
    for name, runs in results.items():
        accuracy, loss = _TABLE_2[name][1]
        rows.append(
            [name, trials.accuracy(runs), accuracy, trials.loss(runs), loss, *trials.size(runs)]
        )
    table = ResultTable(
        "Italy Power Demand: 12 base features, and 12 that are each present with probability p",
        {"model": "", "accuracy": ".2f", "paper": ".2f", "loss": ".3f", "paper's loss": ".4f"}
        | SIZE_COLUMNS,
        rows,
    )
    shown = {
        name: runs
        for name, runs in results.items()
        if name.startswith("ODL") or name.endswith(("=1", "=0.9", "=0.7", "=0.5"))
    }
    return Findings([table], {"aux-net-availability": _charts(shown)})


def _base_features(results: _Results) -> Findings:
    models, figures = ("Aux-Net", "ODL"), {"accuracy": trials.accuracy, "loss": trials.loss}
    series = {
        (figure, model): [measure(results[f"{model} {base}"]) for base in _BASES]
        for figure, measure in figures.items()
        for model in models
    }
    table = ResultTable(
        "Italy Power Demand: B base features, and the rest present with probability 0.9",
        {"B": "d"} | {f"{m} {f}": ".3f" if f == "loss" else ".2f" for f, m in series},
        list(zip(_BASES, *series.values(), strict=True)),
        "ODL sees the base features alone. The paper gives these results only as a plot.",
    )
    charts = [
        Chart(
            figure.capitalize(),
            "base features",
            unit,
            [Curve(m, [*_BASES], [s.mean for s in series[figure, m]], m == "ODL") for m in models],
        )
        for figure, unit in zip(figures, ("%", ""), strict=True)
    ]
    return Findings([table], {"aux-net-base-features": charts})


def accuracy_after(outcome: Outcome, row: int) -> float:
    """Over the rows that follow this one, which must be a point of the trace."""
    right = outcome.trace[:, _ROWS] * outcome.trace[:, _ACCURACY]
    at = row // trials.TRACE_EVERY - 1
    return float((right[-1] - right[at]) / (outcome.trace[-1, _ROWS] - row))


def _change(name: str, title: str, row: int, results: _Results) -> Findings:
    rows: list[list[Cell]] = [
        [
            model,
            trials.accuracy(runs),
            Spread.of(accuracy_after(run, row) for run in runs),
            trials.loss(runs),
            *trials.size(runs),
        ]
        for model, runs in results.items()
    ]
    columns = {"model": "", "accuracy": ".2f", f"after row {row}": ".2f", "loss": ".3f"}
    note = "The paper gives these results only as a plot."
    return Findings(
        [ResultTable(title, columns | SIZE_COLUMNS, rows, note)], {name: _charts(results)}
    )


EXPERIMENTS = [
    Experiment(
        "aux-net-availability",
        trials.plan({name: trial for name, (trial, _) in _TABLE_2.items()}),
        _availability,
    ),
    Experiment(
        "aux-net-base-features",
        trials.plan(
            {
                f"Aux-Net {b}": _italy(base=b, scenario=Scenario(availability=0.9), traced=False)
                for b in _BASES
            }
            | {f"ODL {b}": _italy("odl", width=b, traced=False) for b in _BASES}
        ),
        _base_features,
    ),
    Experiment(
        "aux-net-obsolete",
        trials.plan(
            {
                "Aux-Net": _italy(base=12, scenario=_OBSOLETE),
                "ODL, mean imputation": _italy("odl", base=12, scenario=_OBSOLETE),
                "ODL on 12": _italy("odl", width=12),
            }
        ),
        partial(
            _change,
            "aux-net-obsolete",
            "Italy Power Demand: 12 of the 24 features vanish after row 100",
            100,
        ),
    ),
    Experiment(
        "aux-net-sudden",
        trials.plan(
            {"Aux-Net": _italy(base=6, scenario=_SUDDEN), "ODL on 6": _italy("odl", width=6)}
        ),
        partial(
            _change,
            "aux-net-sudden",
            "Italy Power Demand: 18 unknown features join 6 base ones at row 201",
            200,
        ),
    ),
]
