"""What `evaluate` and `demo` begin with: a new learner, and DATA read as that learner needs it."""

import math
from pathlib import Path
from typing import NamedTuple

from latelearn import flags
from latelearn.backtesting.playing import Playing
from latelearn.storage.given import GivenSettings
from latelearn.training.learner import Learner
from latelearn_producers.settings import Reading, Scenario


class Prepared(NamedTuple):
    playing: Playing
    given: GivenSettings
    learner: Learner
    title: str


def prepare(
    data: str,
    model: flags.ModelFlags,
    seeding: flags.Seeding,
    scenario: Scenario,
    reading: Reading,
    waiting: flags.WaitingFlags,
) -> Prepared:
    playing = Playing(data, reading, scenario, seeding, regression=model.task == "regression")
    given = flags.given_settings(model, seeding.seed, playing.base_features, waiting)
    learner = given.new_learner()  # a loaded file may bring either of the next two
    playing.regression = not learner.predictor.has_classes
    playing.positives_only = learner.join.limits.label_on_expiry is not None
    is_other_data = (
        playing.is_generated and (seeding.seed or 0) != learner.predictor.model.spec.seed
    )
    if is_other_data or not playing.has_times:  # its times say nothing of what the model has read
        learner.join.loaded_until[:] = -math.inf
    title = f"{learner.predictor.model.spec.name} on {Path(data).name}"
    title += f", delay {scenario.delay}" if scenario.delay != Scenario().delay else ""
    return Prepared(playing, given, learner, title)
