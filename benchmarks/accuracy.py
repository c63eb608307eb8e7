"""Our models' accuracy beside LightGBM's, River's, Vowpal Wabbit's and the published figures."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import business
from benchmarks.entities import comparison
from benchmarks.model_peers import FOREST, LOGISTIC, TREE, WABBIT, cached_accuracies
from benchmarks.model_streams import HELD_OUT, TUNED_ON, Stream, from_benchmark, from_river
from benchmarks.ratios import print_table
from latelearn.models.spec import ModelSpec
from latelearn_producers.settings import Scenario

OURS = {"panel": "panel", "SkipE-RNN": "skipe-rnn", "Aux-Net": "aux-net"}
DRIFTING = {"Electricity": "electricity", "NOAA": "noaa", "SEA": "sea", "Hyperplane": "hyperplane"}
DELAYS = (0, 50, 500)
SHARP_DELAYS = (0, 50)
AVAILABILITIES = (0.25, 0.5, 0.75)
SHUFFLES = 3
# Balanced accuracy, the best of nine methods in Agarwal et al.'s review of haphazard inputs.
PUBLISHED = {
    "magic04": (0.5604, 0.6108, 0.6318),
    "a8a": (0.6158, 0.6857, 0.7270),
    "german": (0.5258, 0.5709, 0.5313),
    "svmguide3": (0.5426, 0.5813, 0.5970),
}

Cells = list[Sequence[float]]  # a line of a table: a few figures for each stream


def main(data_dir: Path | None) -> None:
    business.main(data_dir)
    comparison.main(data_dir)
    late_labels(data_dir)
    haphazard_inputs(data_dir)
    sharp_boundaries("Many classes and sharp boundaries", TUNED_ON)
    sharp_boundaries("The same, on streams that played no part in choosing the defaults", HELD_OUT)


def late_labels(data_dir: Path | None) -> None:
    streams = [from_benchmark(name, data_dir) for name in DRIFTING.values()]
    peers: dict[str, Cells] = {
        peer.name: [cached_accuracies(peer, stream, DELAYS) for stream in streams]
        for peer in (LOGISTIC, TREE, FOREST, WABBIT)
    }
    ours: dict[str, Cells] = {
        title: [_accuracies(name, stream, DELAYS) for stream in streams]
        for title, name in OURS.items()
    }
    _print(f"Late labels: accuracy at delay {_slashed(DELAYS)}", list(DRIFTING), ours | peers)
    _print_lead(ours["panel"], list(peers.values()), "the best peer")


def haphazard_inputs(data_dir: Path | None) -> None:
    streams = [from_benchmark(name, data_dir) for name in PUBLISHED]
    ours: dict[str, Cells] = {
        f"{title}, balanced": [
            [_balanced_accuracy(name, stream, p) for p in AVAILABILITIES] for stream in streams
        ]
        for title, name in OURS.items()
    }
    published: Cells = list(PUBLISHED.values())
    title = f"Haphazard inputs: balanced accuracy at availability {_slashed(AVAILABILITIES)}"
    _print(title, list(PUBLISHED), ours | {"published best": published})
    _print_lead(ours["panel, balanced"], [published], "the published best")


def sharp_boundaries(title: str, makers: Mapping[str, Callable[[], Any]]) -> None:
    lines: dict[str, Cells] = {}
    for stream_name, make in makers.items():
        stream = from_river(make())
        lines[stream_name] = [_accuracies(name, stream, SHARP_DELAYS) for name in OURS.values()]
        lines[stream_name].append(cached_accuracies(FOREST, stream, SHARP_DELAYS))
    _print(f"{title}: accuracy at delay {_slashed(SHARP_DELAYS)}", [*OURS, FOREST.name], lines)
    panel, *_, forest = map(list, zip(*lines.values(), strict=True))
    _print_lead(panel, [forest], "the forest")


def _accuracies(name: str, stream: Stream, delays: Sequence[int]) -> list[float]:
    results = (stream.evaluate(ModelSpec(name=name), Scenario(delay=str(d))) for d in delays)
    return [result.scores.accuracy or 0.0 for result in results]


def _balanced_accuracy(name: str, stream: Stream, availability: float) -> float:
    scenario = Scenario(shuffle=True, availability=availability)
    specs = (ModelSpec(name=name, seed=seed, balanced=True) for seed in range(SHUFFLES))
    return mean(stream.evaluate(spec, scenario).scores.balanced_accuracy or 0.0 for spec in specs)


def _slashed(values: Sequence[object]) -> str:
    return " / ".join(map(str, values))


def _print(title: str, header: Sequence[str], lines: Mapping[str, Cells]) -> None:
    rows = (
        [name, *(_slashed([f"{100 * figure:.2f}" for figure in cell]) for cell in cells)]
        for name, cells in lines.items()
    )
    print_table(title, ["", *header], rows)


def _print_lead(panel: Cells, rivals: Sequence[Cells], whom: str) -> None:
    leads = [
        100 * (panel[i][j] - max(rival[i][j] for rival in rivals))
        for i, j in product(range(len(panel)), range(len(panel[0])))
    ]
    print(
        f"\nThe panel is at or above {whom} in {sum(lead >= 0 for lead in leads)} of "
        f"{len(leads)} cells. Its least lead is {min(leads):+.2f} points."
    )
