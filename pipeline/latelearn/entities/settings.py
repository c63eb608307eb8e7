"""Entities and windows as users name them. Light enough for `--help` to import."""

import math
import re
from collections.abc import Iterable

from latelearn.errors import SettingsError

MAX_ENTITIES, MAX_WINDOWS = 8, 8
ALL = "all"  # the window that holds an entity's whole history
NONE = "none"  # in place of the windows: only the values that need none
ROWS = "rows"  # in place of the windows: the default ones, counted in rows
# A model with the default windows gets those of these that its stream fills.
IN_TIME = ("1s", "1m", "1h", "1d", "7d", "30d", "1y", ALL)
IN_ROWS = ("10", "100", "1000", "10000", "100000", "1000000", ALL)

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_WINDOW = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)(ms|[smhdwy]|)")


def parts_of(entity: str) -> list[str]:
    """The features whose values together make the entity: two for `card+merchant`."""
    return entity.split("+")


def features_of(entities: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(part for entity in entities for part in parts_of(entity)))


def length_of(window: str) -> float:
    """In seconds, or in rows for a bare number."""
    if window == ALL:
        return math.inf
    match = _WINDOW.fullmatch(window)
    if not match or not float(match[1]):
        raise SettingsError(
            f"--windows takes times such as 90s, 1h or 7d, or numbers of rows, not {window!r}"
        )
    return float(match[1]) * _SECONDS.get(match[2], 1)


def are_in_rows(windows: Iterable[str]) -> bool:
    return any(window == ROWS or window[-1].isdigit() for window in windows)


def checked_entities(entities: Iterable[str]) -> tuple[str, ...]:
    names = {"+".join(sorted({part.strip() for part in parts_of(name)})) for name in entities}
    if "" in features_of(names):
        raise SettingsError("--entity takes names of features, or pairs such as card+merchant")
    if len(names) > MAX_ENTITIES:
        raise SettingsError(f"--entity takes at most {MAX_ENTITIES} entities")
    return tuple(sorted(names))


def checked_windows(windows: Iterable[str]) -> tuple[str, ...]:
    """The shortest first."""
    names = tuple(window.strip().lower() for window in windows)
    if names in ((NONE,), (ROWS,)):
        return names
    by_length = {length_of(name): name for name in names}
    if len(by_length) > MAX_WINDOWS:
        raise SettingsError(f"--windows takes at most {MAX_WINDOWS} windows")
    if len({are_in_rows([name]) for name in names if name != ALL}) > 1:
        raise SettingsError("--windows mixes times with numbers of rows: give each a unit, or none")
    return tuple(by_length[length] for length in sorted(by_length))
