import gzip

import numpy as np
import pytest
import torch

from latelearn.backtesting.evaluate import evaluate
from latelearn.research import runner, skipe_rnn
from latelearn.research.experiment import Setup
from latelearn.research.skipe_rnn import late, neighbours, never, tanh_rnn, trials
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario
from tests.research.test_aux_net import findings_of
from tests.streams import learner_of, marching_classes

BY_NAME = {experiment.name: experiment for experiment in skipe_rnn.EXPERIMENTS}


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """One small stream under every name but the optional one's."""
    folder, (matrix, labels) = tmp_path_factory.mktemp("data"), marching_classes(2000)
    for name in {*trials.TITLES, "mnist"} - {"permuted-mnist", never.OPTIONAL}:
        with gzip.open(folder / f"{name.replace('-', '_')}.csv.gz", "wt") as file:
            table = np.column_stack((matrix, labels))
            np.savetxt(file, table, "%g", ",", header="x,y,label", comments="")
    return folder


@pytest.mark.parametrize("name", BY_NAME)
def test_each_experiment_gives_full_tables_and_its_plots(name, made_up, tmp_path):
    findings = findings_of(BY_NAME[name], setup := Setup(range(1), made_up))
    for table in findings.tables:
        assert len(table.rows) > 3
        assert {len(row) for row in table.rows} == {len(table.columns)}
    runner.write(name, findings, setup, tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == {"2": 2, "4": 1}.get(name[-1], 0)
    assert ("UG_2C_5D was not run" in findings.tables[0].note) == name.endswith("4")


def test_the_tanh_rnns_gradients_are_autograds():
    rng = np.random.default_rng(0)
    weights, labels = tanh_rnn.new_weights(5, 4, 3, seed=0), rng.integers(3, size=10)
    rows, state = (rng.normal(size=shape).astype(np.float32) for shape in ((10, 5), 4))
    inputs, recurrent, bias, outputs, output_bias = leaves = [
        torch.tensor(array, requires_grad=True) for array in weights
    ]
    hidden, loss = torch.tensor(state), 0
    for row, label in zip(torch.tensor(rows), labels, strict=True):
        hidden = torch.tanh(row @ inputs + hidden @ recurrent + bias)
        loss -= (hidden @ outputs + output_bias).log_softmax(0)[label]
    found, _ = tanh_rnn.gradients(weights, rows, labels, state)
    for ours, theirs in zip(found, torch.autograd.grad(loss, leaves), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_tanh_rnn_is_not_told_a_chunks_labels_before_it_predicts_them():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(3000, 2))
    labels = ((matrix[:, 0] > 0) ^ (np.arange(3000) >= 2000)).astype(np.int64)
    second, third = tanh_rnn.hits(tanh_rnn.new_weights(2, 4, 2, seed=0), matrix, labels, 1000)
    assert second.mean() > 0.9 > 0.1 > third.mean()


def test_drift_defeats_the_static_baseline_alone():
    matrix, labels = marching_classes()

    def accuracy(baseline, *more):
        return (baseline(matrix, labels, 300, *more) == labels[300:])[-1000:].mean()

    assert accuracy(neighbours.static) < 0.6
    assert min(accuracy(neighbours.sliding), accuracy(neighbours.scargc, 1)) > 0.95


def test_only_the_sliding_baseline_sees_later_labels_and_never_a_rows_own():
    matrix, labels = marching_classes()
    noise = np.r_[labels[:300], np.random.default_rng(1).integers(2, size=len(labels) - 300)]
    for baseline, more in (neighbours.static, ()), (neighbours.scargc, (2,)):
        assert (baseline(matrix, noise, 300, *more) == baseline(matrix, labels, 300, *more)).all()
    assert 0.45 < (neighbours.sliding(matrix, noise, 300) == noise[300:]).mean() < 0.55


def test_the_wilcoxon_test_is_paired_and_one_sided():
    theirs = np.arange(10.0) * 10
    ours = theirs + np.arange(1, 11) / 100
    assert late.p_value(ours, theirs) == pytest.approx(2**-10)
    assert late.p_value(theirs, ours) == late.p_value(ours, ours) == 1


@pytest.mark.parametrize("first_labels", [915, 1749, 1851, 3789])
def test_no_tooth_of_a_gear_is_lost_to_the_other_gear(first_labels, data_dir):
    scenario = Scenario(delay="never", initial_labels=first_labels, limit=40_000)
    source = open_data("gears-2c-2d", Reading(data_dir=data_dir))
    assert evaluate(play(source, scenario), learner_of()).scores.accuracy > 0.95


def test_every_cell_of_table_2_is_within_a_point_and_the_mean_is_ahead(data_dir):
    leads = [
        trials.run_trial(trials.Trial(data, delay, trials.CHUNK), 0, data_dir).model.accuracy
        - paper
        for data, published in late.PUBLISHED.items()
        for delay, paper in zip(late.DELAYS, published.accuracy, strict=True)
    ]
    assert min(leads) >= -1
    assert leads[2] > 1.5  # Electricity at delay 500, whose first chunks are easily upset
    assert sum(leads) > 0


@pytest.mark.parametrize("data", [data for data in never.PUBLISHED if data != never.OPTIONAL])
def test_every_row_of_table_4_holds_however_many_labels_come_first(data, data_dir):
    floor = {"noaa": 70, "1csurr": 90, "4cre-v2": 88}.get(data) or never.PUBLISHED[
        data
    ].accuracy - 1
    for position in 0, 0.5, 1:  # `reproduce` runs those between too
        outcome = trials.run_trial(trials.Trial(data, "never", position=position), 0, data_dir)
        assert outcome.model.accuracy >= floor, outcome.first_labels
    assert outcome.first_labels == pytest.approx(0.02 * outcome.rows[-1], abs=1)
