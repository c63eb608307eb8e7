"""What each departure from the paper is worth, on its own data and on longer streams."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from latelearn.research.aux_net import trials
from latelearn.research.aux_net.trials import Outcome, Trial
from latelearn.research.experiment import Cell, Experiment, Findings, ResultTable, Spread
from latelearn_producers.settings import Scenario

_STREAMS = {
    "Italy": Trial("italy-power-demand", base=12, scenario=Scenario(availability=0.7)),
    "Electricity": Trial("electricity", base=4, scenario=Scenario(delay="50")),
    "magic04": Trial("magic04", scenario=Scenario(availability=0.75, shuffle=True)),
}
_WORN = Trial("electricity", base=4, worn=True)
_UNDONE: dict[str, tuple[str, float]] = {
    "raw inputs": ("scale_inputs", False),
    "constant step": ("least_step", 1.0),
    "full step for links": ("link_factor", 1.0),
    "no nudge": ("nudge", 0.0),
    "no weight decay": ("weight_decay", 0.0),
    "silent links step": ("skip_silent", False),
    "absent α renormalised": ("keep_absent_weight", False),
}
_VARIANTS = {
    "defaults": (),
    **{name: (change,) for name, change in _UNDONE.items()},
    "all, as in the paper": tuple(_UNDONE.values()),
}


def _conclude(results: Mapping[tuple[str, str], Sequence[Outcome]]) -> Findings:
    rows: list[list[Cell]] = []
    for variant in _VARIANTS:
        longest = results[variant, "worn"]
        rows.append(
            [
                variant,
                *(trials.accuracy(results[variant, stream]) for stream in _STREAMS),
                Spread.of(outcome.recent_accuracy for outcome in longest),
                fmean(outcome.firing for outcome in longest),
                trials.size(longest)[-1],
            ]
        )
    table = ResultTable(
        "Aux-Net's accuracy with each departure from the paper undone",
        {
            "variant": "",
            **dict.fromkeys([*_STREAMS, "new task"], ".1f"),
            "firing %": ".0f",
            "seconds": ".1f",
        },
        rows,
        "Italy: 12 base features, p = 0.7. Electricity: 4 base features, delay 50. magic04: "
        "shuffled, no base features, p = 0.75. New task: Electricity twice, then "
        f"{trials.NEW_TASK_ROWS:,} rows labelled by the exclusive or of two signs, scored on the "
        "last 1000. The last two columns are that run's: the share of the chain's units that fire "
        "on its last row, and its time.",
    )
    return Findings([table])


_TRIALS = {
    (variant, stream): trial._replace(rule=rule)
    for variant, rule in _VARIANTS.items()
    for stream, trial in (_STREAMS | {"worn": _WORN}).items()
}
EXPERIMENT = Experiment("aux-net-departures", trials.plan(_TRIALS), _conclude)
