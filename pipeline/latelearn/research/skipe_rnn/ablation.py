"""What each part of SkipE-RNN buys, and each departure from its paper that has a switch."""

from collections.abc import Mapping, Sequence
from typing import Any

from latelearn.research.experiment import Cell, Experiment, Findings, Job, ResultTable, Setup
from latelearn.research.skipe_rnn.trials import (
    CHUNK,
    TITLES,
    Changes,
    Outcome,
    Trial,
    accuracy,
    jobs_of,
)

VARIANTS: dict[str, Changes] = {
    "defaults": (),
    "no label mapping": (("mapping", "false"),),
    "no penalty": (("penalty", 0),),
    "no skip connection": (("skip", "false"),),
    "no growth or pruning: 4 units": (("units", 4),),
    "no tracking": (("tracking", "false"),),
    "no trends": (("trends", "false"),),
    "no averaging": (("averaging", "false"),),
    "η = 0.5": (("eta", 0.5),),
    "every lent label learnt": (("lent_labels", "always"),),
    "only lent labels learnt": (("lent_labels", "always"), ("late_labels", "false")),
}
CASES = {
    "in chunks, at delay 50": {
        TITLES[data]: Trial(data, "50", CHUNK)
        for data in ("electricity", "hyperplane", "sea", "permuted-mnist")
    },
    "row by row": {
        f"{TITLES[data]}, delay {delay}": Trial(data, delay)
        for data, delay in [
            ("electricity", "0"),
            ("electricity", "50"),
            ("noaa", "50"),
            ("gears-2c-2d", "50"),
        ]
    },
    "when labels never come": {
        TITLES[data]: Trial(data, "never")
        for data in ("1cht", "2cht", "gears-2c-2d", "mg-2c-2d", "noaa")
    },
}


def _jobs(setup: Setup) -> dict[Any, list[Job]]:
    return {
        (trial, variant): jobs_of(trial._replace(options=changes), setup)
        for trials in CASES.values()
        for trial in trials.values()
        for variant, changes in VARIANTS.items()
    }


def _conclude(results: Mapping[Any, Sequence[Outcome]]) -> Findings:
    def cell(trial: Trial, variant: str) -> Cell:
        defaults = accuracy(results[trial, "defaults"])
        if not VARIANTS[variant]:
            return defaults
        return accuracy(results[trial, variant]).mean - defaults.mean

    return Findings(
        [
            ResultTable(
                f"SkipE-RNN, ablation: {case}",
                {"variant": ""} | dict.fromkeys(trials, "z.2f"),
                [[name, *(cell(trial, name) for trial in trials.values())] for name in VARIANTS],
                "The first row is accuracy (%), and the others are changes from it.",
            )
            for case, trials in CASES.items()
        ]
    )


ABLATION = Experiment("skipe-rnn-ablation", _jobs, _conclude)
