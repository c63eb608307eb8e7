"""The scores of format 2, in which every row counted once and had no amount."""

import numpy as np

from latelearn.jit.arrays import State, enlarged, prefixed, section, without

_RECENT, _TERMS = 1000, 9


def checkpoint(state: State) -> State:
    own = section("scores", state) | {"recent_weights": np.ones(_RECENT)}
    own |= _of_numbers(own) if "sums" in own else _of_classes(own)
    return without("scores", state) | prefixed("scores", own)


def _of_numbers(old: State) -> State:
    return {
        "sums": enlarged(old["sums"], 0, _TERMS),
        "recent": enlarged(old["recent"], _TERMS, fill=np.nan),
        "standing": np.array([old["totals"][0], old["sums"][0, 0].sum()], np.int64),
    }


def _of_classes(old: State) -> State:
    scored, no_change, majority, latest, commonest = old["totals"].tolist()
    _, true, guessed, _ = old["by_class"].sum(axis=0).tolist()
    outcomes = old["probabilities.outcomes"].astype(np.float64)
    return {
        "totals": np.array([scored, true, true - guessed, latest, commonest], np.int64),
        "baselines_right": np.array([no_change, majority], np.float64),
        "by_class": old["by_class"].astype(np.float64),
        "probabilities.outcomes": np.stack((outcomes, outcomes, outcomes, 0 * outcomes), axis=-1),
        "probabilities.rows": old["probabilities.rows"][:, [0, 0, 1]].astype(np.float64),
    }


def waiting_rows(old: State) -> State:
    """None had a weight, an amount or a baseline, and none was declined."""
    none = np.zeros((len(old["rows.serial"]), 0))
    names = "extra_weight", "amount", "baseline_value", "declined", "impute_at"
    kept = old.pop("rows.baselines")
    new = {"guesses": kept[:, :2], "scored_as": kept[:, 2:].astype(np.int64)}
    return old | prefixed("rows", new | dict.fromkeys(names, none))
