import itertools
from collections import ChainMap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latelearn.errors import SettingsError, StateError
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.storage import container
from latelearn.storage.checkpoint import Journal
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of
from latelearn.training.learner import Learner
from tests.join.test_join import random_events
from tests.kafka.driver import Driver, label, row
from tests.recorder import apply, recording_learner
from tests.streams import assert_same_state

pytestmark = pytest.mark.usefixtures("recorder")


def size_of(records):
    return sum(len(value or b"") for value in records.values())


def with_generations(count, **how):
    driver = Driver(**how)
    for i in range(count):
        driver.poll([row(str(i), i)])
        driver.checkpoint()
    return driver.checkpoints


WAYS_TO_WAIT = [
    {},
    {"settle_after": 2.0, "correction_window": 3.0},
    {"label_on_expiry": "x", "max_age": 4.0},
    {"label_on_expiry": "x", "max_age": 4.0, "settle_after": 1.0},
]


@pytest.mark.parametrize("limits", WAYS_TO_WAIT, ids=str)
@settings(max_examples=3)
@given(
    seed=st.integers(0, 2**32), ids=st.sampled_from([40, 3000]), most=st.sampled_from([30, 9999])
)
def test_restoring_at_any_moment_goes_on_as_an_unbroken_run(limits, seed, ids, most):
    rng = np.random.default_rng(seed)
    events = random_events(rng, 8000, ids)
    given = GivenSettings(limits=limits | {"max_waiting": most, "kept_rows": most})
    unbroken, broken, log = Driver(given=given), Driver(given=given), []
    apply(unbroken.learner, events)
    cuts = [0, *sorted(rng.integers(len(events), size=40)), len(events)]
    for start, stop in itertools.pairwise(cuts):
        apply(broken.learner, events[start:stop])
        broken.checkpoint(part_bytes=5000)
        if rng.random() < 0.3:
            log += broken.learner.predictor.model.log
            broken = Driver(broken.checkpoints)
    assert log + broken.learner.predictor.model.log == unbroken.learner.predictor.model.log
    assert broken.learner.report() == unbroken.learner.report()
    assert_same_state(broken.learner.state(), unbroken.learner.state())


@pytest.mark.parametrize("limits", WAYS_TO_WAIT, ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_a_standby_that_follows_the_checkpoints_goes_on_as_their_writer(limits, seed):
    rng, journal = np.random.default_rng(seed), Journal()
    events = random_events(rng, 9000, 3000)
    active, standby, unread = recording_learner(**limits, kept_rows=50), None, {}
    for start in range(0, 8000, 200):
        apply(active, events[start : start + 200])
        if start == 3000:
            version = model_of(active.predictor)
            active.replace(recording_learner().predictor)
            active.replace(version.predictor())
        journal.must_restart = rng.random() < 0.1
        change = list(journal.advance(active).pieces)
        unread[journal.generation] = change
        if standby is None:
            standby = Learner.restored(active.header(), active.state(), unread)
        elif rng.random() < 0.6 or start == 7800:
            needed = {g: change for g, change in unread.items() if g >= journal.oldest}
            standby.follow(active.header(), active.state(), needed, journal.oldest)
            unread = {}
    assert_same_state(standby.join.export(), active.join.export())
    for learner in (active, standby):
        learner.predictor.model.log.clear()
        apply(learner, events[8000:])
    assert standby.predictor.model.log == active.predictor.model.log
    assert standby.report() == active.report()
    unsaved = (each.save_changes(99, journal.oldest) for each in (active, standby))
    assert_same_state(*(ChainMap(*pieces) for pieces in unsaved))


def test_a_checkpoint_costs_what_changed_and_the_topic_holds_little_more_than_what_waits():
    rng, waiting, step = np.random.default_rng(0), 20_000, 200
    driver = Driver(given=GivenSettings(limits={"kept_rows": 10}))
    ids, sizes = list(range(waiting)), []
    for first in range(0, waiting, step):
        apply(driver.learner, [(str(i), 0, i) for i in range(first, first + step)])
        driver.checkpoint()
    full = size_of(driver.checkpoints)
    for first in range(waiting, 4 * waiting, step):  # labels come in no order
        labelled = [ids.pop(rng.integers(len(ids))) for _ in range(step)]
        ids += range(first, first + step)
        apply(
            driver.learner,
            [(str(i), 0, i) for i in ids[-step:]] + [(str(i), 0, "xy"[i % 2]) for i in labelled],
        )
        sizes.append(size_of(driver.checkpoint()))
    assert max(sizes) < full / 5
    assert size_of(driver.checkpoints) < 2 * full
    assert Driver(driver.checkpoints).learner.report().rows_waiting == waiting


def test_no_record_is_over_the_limit():
    assert max(map(len, Driver().checkpoint(part_bytes=1000).values())) == 1004


DAMAGE = {
    "flipped": lambda value: value[:-9] + bytes([value[-9] ^ 1]) + value[-8:],
    "cut": lambda value: value[:100],
    "garbage": lambda value: b"?",
    "deleted": lambda value: None,
}


@pytest.mark.parametrize("key", [b"0/state/1/0", b"0/change/3/0"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_loudly_or_under_exactly_once_refuses(key, damage, caplog):
    checkpoints = with_generations(3)
    checkpoints[key] = DAMAGE[damage](checkpoints[key])
    with pytest.raises(StateError, match="run once without --exactly-once"):
        Driver(checkpoints, settings=WorkerSettings(exactly_once=True))
    driver = Driver(checkpoints)
    assert (driver.learner.report().rows_waiting, driver.trainer.fallbacks) == (2, 1)
    assert "damaged" in caplog.text
    driver.checkpoint()
    assert Driver(checkpoints, settings=WorkerSettings(exactly_once=True)).trainer.fallbacks == 1


def test_damage_to_the_older_generation_alone_is_harmless():
    checkpoints = with_generations(3) | {b"0/state/0/0": b"?", b"stray": b"?", b"1/state/1/0": b"?"}
    assert (
        Driver(checkpoints, settings=WorkerSettings(exactly_once=True)).learner.report().rows == 3
    )


def test_the_generation_before_is_whole_even_as_old_changes_are_deleted():
    driver = Driver(given=GivenSettings(limits={"max_age": 1.5, "kept_rows": 1}))
    for generation in range(1, 20):
        driver.poll([row(str(generation), generation)])
        driver.checkpoint()
        if generation > 1:
            damaged = driver.checkpoints | {f"0/state/{generation % 2}/0".encode(): b"?"}
            assert Driver(damaged).learner.report().rows == generation - 1
    assert len(driver.checkpoints) < 8


def test_with_no_whole_generation_the_worker_refuses_rather_than_start_afresh():
    with pytest.raises(StateError, match="another --checkpoints-topic"):
        Driver(with_generations(1) | {b"0/state/1/0": b"?"})


def test_a_newer_format_is_refused_and_not_taken_for_damage(monkeypatch):
    driver = Driver(with_generations(1))
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        driver.checkpoint()
    with pytest.raises(StateError, match="upgrade latelearn"):
        Driver(driver.checkpoints)


STORED = GivenSettings(
    spec={"name": "panel", "seed": 3}, limits={"max_age": 5.0}, shape={"id_field": "n"}
)


@pytest.mark.parametrize("given", [GivenSettings(), STORED])
def test_stored_settings_win_over_defaults(given):
    driver = Driver(with_generations(1, given=STORED), given)
    assert driver.poll([{"n": "mine", "features": {}}])[0]["id"] == "mine"
    assert (driver.learner.report().model, driver.learner.join.limits.max_age) == ("panel", 5)


def test_flags_for_another_model_are_refused_with_a_way_on():
    with pytest.raises(SettingsError, match=r"--model is 'odl', but was 'panel'. Leave them out"):
        Driver(with_generations(1, given=STORED), GivenSettings(spec={"name": "odl"}))


def test_other_limits_need_change_settings():
    checkpoints, other = with_generations(1, given=STORED), GivenSettings(limits={"max_age": 9.0})
    with pytest.raises(SettingsError, match=r"--max-age is 9.0, but was 5.0.*--change-settings"):
        Driver(checkpoints, other)
    driver = Driver(checkpoints, other, WorkerSettings(change_settings=True))
    assert driver.learner.join.limits.max_age == 9


def test_a_checkpoint_cannot_make_a_worker_import_code_that_the_user_did_not_name():
    own = GivenSettings(spec={"name": "some.module:factory"})
    checkpoints = with_generations(1, given=own)
    with pytest.raises(SettingsError, match="If you trust that code, name it with --model"):
        Driver(checkpoints)
    assert Driver(checkpoints, own).learner.report().rows == 1


def test_a_checkpoint_of_other_topics_is_refused():
    with pytest.raises(SettingsError, match=r"made from s\.features and s\.labels"):
        Driver(with_generations(1), topics=Topics(stream="s", labels_topic="other"))


@pytest.mark.parametrize("kept", [(5, 9), (0, 1)], ids=["deleted", "made again"])
def test_lost_input_is_refused_unless_it_may_be_skipped(kept):
    checkpoints = with_generations(2)
    with pytest.raises(StateError, match="--skip-lost-input"):
        Driver(checkpoints, kept=kept)
    driver = Driver(checkpoints, settings=WorkerSettings(skip_lost_input=True), kept=kept)
    assert driver.trainer.offsets()["s.features"] == kept[0]
    driver.poll([row("new", 9)], [label("0", 3)])
    assert driver.learner.report().labels == 1
