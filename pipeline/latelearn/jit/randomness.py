"""Random numbers that are a function of a seed and a position, so there is no state to store."""

import numpy as np

from latelearn.jit.compiled import inner


@inner
def _mixed(bits: np.uint64, key: int) -> np.uint64:
    """One SplitMix64 round."""
    bits = (bits ^ np.uint64(key)) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inner
def uniform(seed: int, a: int, b: int, c: int) -> float:
    """A number in [-1, 1) for position (a, b, c), such as (layer, unit, index)."""
    bits = _mixed(_mixed(_mixed(_mixed(np.uint64(0), seed), a), b), c)
    return float(bits >> np.uint64(11)) / 2.0**52 - 1.0
