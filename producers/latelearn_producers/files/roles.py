"""Which column is the label, the id and the time, and which are features."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Self

from latelearn.errors import SettingsError
from latelearn.formats.limits import MAX_NAME_LENGTH
from latelearn.formats.values.rules import tidy
from latelearn.formats.values.spellings import shown
from latelearn_producers.files.file import File
from latelearn_producers.files.times import Cells, Times, by_plain_name, find_times
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source

_MAX_LISTED = 8  # names in a message
_ROLES = ("label", "id", "time", "label_time", "due", "baseline", "weight")


@dataclass(frozen=True)
class Roles:
    names: Sequence[str]  # of every column
    special: dict[str, int]  # the columns of the label, the id, the times and the like
    features: list[int]
    times: Times

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.names[column] for column in self.features)

    def source(self, blocks: Callable[[Self], Iterator[Block]], size: int | None = None) -> Source:
        """`blocks` reads the columns that it is given."""
        times, named = self.times.columns, {role: self.names[c] for role, c in self.special.items()}
        keys = replace(
            self,
            special={role: c for role, c in self.special.items() if role in ("id", "time")},
            features=[],
            times=Times({role: column for role, column in times.items() if role == "time"}),
        )
        return Source(
            self.feature_names,
            partial(blocks, self),
            size,
            has_ids="id" in named,
            has_times="time" in named,
            has_waits="label_time" in named,
            roles=named,
            guessed={role: named[role] for role, column in times.items() if column.is_guessed},
            keys=partial(blocks, keys) if keys.special else None,
        )


def assign_roles(
    file: File,
    names: Sequence[str],
    reading: Reading,
    cells: Cells,
    line: int | None = None,
) -> Roles:
    """`line` is where the names are. A column named "" is left out."""
    _check_names(file, names, line)
    if file.holds == "labels":
        return label_roles(file, names, cells)
    special = flagged_roles(file, names, reading)
    ignored = {find(names, given, "ignore") for given in reading.ignore}
    taken = ignored | set(special.values())
    free = [c for c, name in enumerate(names) if name and c not in taken]
    needs_label = file.holds == "both" and "label" not in special
    can_spare = len(free) > 1 + needs_label  # else `time` is the only feature
    times = find_times(file, names, special, free if can_spare else (), cells)
    special |= times.places
    free = [c for c in free if c not in times.left_out and c not in special.values()]
    free = [c for c in free if not is_label_column(file, names[c])]
    if needs_label and free:
        special["label"] = _label_among(names, free)
        free.remove(special["label"])
    if not free:
        needs = "a label and a feature" if file.holds == "both" else "a feature"
        raise file.error(f"it needs {needs}, but its columns are {_listed(names)}")
    return Roles(names, special, free, times)


def label_roles(file: File, names: Sequence[str], cells: Cells) -> Roles:
    """For a file of labels, whose other columns are of no use."""
    reading, special = file.reading, flagged_roles(file, names, file.reading)
    free = [c for c, name in enumerate(names) if name and c not in special.values()]
    named = by_plain_name(names, free)
    usual = by_plain_name(["label_time", reading.time or "time", "time"], range(3))
    found = [named[name] for name in sorted(usual, key=usual.__getitem__) if name in named]
    if reading.label_time is None and found:
        special["label_time"] = found[0]
        message = f"the column {shown(names[found[0]])} gives the times when labels arrived"
        file.warn("label_time", f"{message}: see --label-time")
    if "unknown" in named:
        special["unknown"] = named["unknown"]
    free = [c for c in free if c not in found and c not in special.values()]
    if "label" not in special and reading.label_value is None:
        if not free:
            raise file.error("it has no column of labels: give --label-value, which all then have")
        special["label"] = _label_among(names, free)
    return Roles(names, special, [], find_times(file, names, special, (), cells))


def named_roles(reading: Reading) -> dict[str, str]:
    return {role: given for role in _ROLES if (given := getattr(reading, role))}


def flagged_roles(file: File, names: Sequence[str], reading: Reading) -> dict[str, int]:
    """The columns of this file that flags name."""
    flags, of_labels = named_roles(reading), ("label", "label_time")
    if file.holds == "both":
        return {role: find(names, given, role) for role, given in flags.items()}
    own = {r: given for r, given in flags.items() if (r in of_labels) == (file.holds == "labels")}
    own["id"] = reading.id or "id"
    try:
        return {role: find(names, given, role) for role, given in own.items()}
    except SettingsError as error:
        raise SettingsError(f"{file.path.name}: {error}") from None


def is_label_column(file: File, name: str) -> bool:
    """Whether a column of the rows is named like one among their labels, and so left out."""
    if found := name.lower() in map(str.lower, file.label_columns):
        file.warn(("label", name), f"the column {shown(name)} is left out: the labels have it too")
    return found


def _label_among(names: Sequence[str], free: list[int]) -> int:
    return next((c for c in free if names[c].lower() == "label"), free[-1])


def _check_names(file: File, names: Sequence[str], line: int | None) -> None:
    for name, count in Counter(names).items():
        if len(name) > MAX_NAME_LENGTH:
            message = f"the name {shown(name)} is over {MAX_NAME_LENGTH:,} characters"
            raise file.error(message, line)
        if name and count > 1:
            raise file.error(f"{count} columns are named {shown(name)}", line)


def find(names: Sequence[str], given: str, flag: str) -> int:
    """The column that a flag means: by name, by name in another case, or by number from 1."""
    wanted = tidy(given)
    for spelling in (tidy, lambda name: tidy(name).casefold()):
        found = [c for c, name in enumerate(names) if name and spelling(name) == spelling(wanted)]
        if len(found) == 1:
            return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    close = get_close_matches(wanted, names, n=1)
    hint = f"did you mean {shown(close[0])}?" if close else f"there are {_listed(names)}"
    raise SettingsError(f"--{flag.replace('_', '-')}: there is no column {shown(given)}; {hint}")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(shown, names[:_MAX_LISTED])) + more
