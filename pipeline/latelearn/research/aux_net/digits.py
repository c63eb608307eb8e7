"""MNIST's fives against its sixes, in few pixels."""

from collections.abc import Mapping, Sequence

from latelearn.research.aux_net import trials
from latelearn.research.aux_net.trials import SIZE_COLUMNS, Outcome, Trial
from latelearn.research.experiment import Cell, Experiment, Findings, ResultTable
from latelearn_producers.settings import Scenario

_CASES = {10: (75, "> 84"), 5: (12, "> 72")}  # by side: base pixels, and the published accuracy


def _conclude(results: Mapping[tuple[int, str], Sequence[Outcome]]) -> Findings:
    rows: list[list[Cell]] = []
    for (side, model), runs in results.items():
        published = _CASES[side][1] if model == "Aux-Net" else None
        figures = [trials.accuracy(runs), published, trials.loss(runs), *trials.size(runs)]
        rows.append([f"{side}×{side}", model, *figures])
    table = ResultTable(
        "MNIST, 5 against 6: the first 75 or 12 pixels are base, the rest present with p = 0.9",
        {"pixels": "", "model": "", "accuracy": ".2f", "paper": "s", "loss": ".3f"} | SIZE_COLUMNS,
        rows,
        "ODL sees the base pixels alone.",
    )
    return Findings([table])


_TRIALS = {
    (side, model): trial
    for side, (base, _) in _CASES.items()
    for model, trial in {
        "Aux-Net": Trial("mnist", base=base, scenario=Scenario(availability=0.9), side=side),
        "ODL": Trial("mnist", "odl", width=base, side=side),
    }.items()
}
EXPERIMENT = Experiment("aux-net-mnist", trials.plan(_TRIALS), _conclude)
