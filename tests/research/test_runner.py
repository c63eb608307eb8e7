import json
import multiprocessing
import os
import time

import numpy as np
import pytest
from rich.console import Console

from latelearn.errors import LatelearnError, SettingsError
from latelearn.research import runner
from latelearn.research.experiment import (
    Chart,
    Curve,
    Experiment,
    Findings,
    Job,
    ResultTable,
    Setup,
    Spread,
)

SETUP = Setup(range(3), None)


def powers(setup):
    return {base: [Job(pow, (base, seed)) for seed in setup.seeds] for base in (2, 3)}


def tabulate(results):
    rows = [[f"[{base}]", Spread.of(runs), np.float32(1.5), None] for base, runs in results.items()]
    table = ResultTable(
        "Powers", {"base": "", "ours": ".1f", "published": ".2f", "units": "d"}, rows
    )
    curves = [Curve(str(base), np.arange(3), runs) for base, runs in results.items()]
    return Findings([table], {"powers": [Chart("Powers", "seed", "value", curves)] * 3})


def calling(name, function, *arguments):
    return Experiment(name, lambda setup: {0: [Job(function, arguments)]}, tabulate)


POWERS = Experiment("toy-powers", powers, tabulate)
FINDINGS = tabulate({2: [1, 2, 4], 3: [1, 3, 9]})


def test_results_come_back_in_order_and_equal_jobs_run_once():
    progress = []
    outcomes = list(runner.run([POWERS, POWERS], SETUP, lambda *now: progress.append(now)))
    for _, findings in outcomes:
        assert [row[1].values for row in findings.tables[0].rows] == [[1, 2, 4], [1, 3, 9]]
    assert len(outcomes) == 2
    assert max(progress) == (6, 6)


def test_an_experiment_that_cannot_run_does_not_stop_the_next():
    broken = calling("broken", runner.choose, (), "nothing")
    (_, error), (_, findings) = runner.run([broken, POWERS], SETUP)
    assert isinstance(error, SettingsError)
    assert findings.tables[0].rows[0][1].mean == pytest.approx(7 / 3)


def test_stopping_early_ends_the_jobs_that_are_still_running():
    outcomes = runner.run([POWERS, calling("slow", time.sleep, 3600)], SETUP)
    next(outcomes)
    outcomes.close()
    assert not multiprocessing.active_children()


def test_a_process_that_dies_is_reported_and_not_waited_for():
    with pytest.raises(LatelearnError, match="killed"):
        list(runner.run([calling("dies", os._exit, 1)], SETUP))


@pytest.mark.parametrize(
    ("name", "expected"),
    [(None, 3), ("toy", 2), ("Toy_Powers", 1), ("toy-powers", 1), ("other", 1)],
)
def test_a_name_chooses_a_paper_or_one_experiment(name, expected):
    experiments = [POWERS, calling("toy-powers2", int), calling("other", int)]
    assert len(runner.choose(experiments, name)) == expected


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(SettingsError, match=r"'to'.*toy-powers"):
        runner.choose([POWERS], "to")


def test_findings_are_written_as_json_markdown_and_a_picture(tmp_path):
    runner.write("toy", FINDINGS, SETUP, tmp_path)
    stored = json.loads((tmp_path / "toy.json").read_text())
    assert stored["tables"][0]["rows"][1] == {
        "base": "[3]",
        "ours": {"mean": 13 / 3, "deviation": pytest.approx(4.1633, abs=1e-4), "values": [1, 3, 9]},
        "published": 1.5,
        "units": None,
    }
    assert stored["plots"]["powers"][0]["curves"][0]["x"] == [0, 1, 2]
    assert "| [3] | 4.3 ± 4.2 | 1.50 | – |" in (tmp_path / "toy.md").read_text("utf-8")
    assert (tmp_path / "powers.png").read_bytes().startswith(b"\x89PNG")


def test_the_terminal_shows_mean_and_deviation_beside_the_published_figure():
    console = Console(width=80)
    with console.capture() as shown:
        console.print(runner.for_terminal(FINDINGS.tables[0]))
    assert "[2] 2.3 ± 1.5 1.50 –" in " ".join(shown.get().split())
