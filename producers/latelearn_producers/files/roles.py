"""Which column is the label, the id and the time, and which are features."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from latelearn.errors import SettingsError
from latelearn.formats.limits import MAX_NAME_LENGTH
from latelearn.formats.values.rules import tidy
from latelearn.formats.values.spellings import shown
from latelearn_producers.files.file import File
from latelearn_producers.files.times import Cells, Times, find_times
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source

_MAX_LISTED = 8  # names in a message


@dataclass(frozen=True)
class Roles:
    names: Sequence[str]  # of every column
    special: dict[str, int]  # the columns of `label`, and perhaps `id` and the times
    features: list[int]
    times: Times

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.names[column] for column in self.features)

    def source(self, blocks: Callable[[], Iterator[Block]], size: int | None = None) -> Source:
        return self.times.noted_in(self.names, Source(self.feature_names, blocks, size))


def assign_roles(
    file: File,
    names: Sequence[str],
    reading: Reading,
    cells: Cells,
    line: int | None = None,
) -> Roles:
    """`line` is where the names are. A column named "" is left out."""
    _check_names(file, names, line)
    special = {role: find(names, given, role) for role, given in named_roles(reading).items()}
    ignored = {find(names, given, "ignore") for given in reading.ignore}
    taken = ignored | set(special.values())
    free = [c for c, name in enumerate(names) if name and c not in taken]
    can_spare = len(free) > 1 + ("label" not in special)  # else `time` is the only feature
    times = find_times(file, names, special, free if can_spare else (), cells)
    special |= times.places
    free = [c for c in free if c not in times.left_out and c not in special.values()]
    if "label" not in special and free:
        named = [c for c in free if names[c].lower() == "label"]
        special["label"] = named[0] if named else free[-1]
        free.remove(special["label"])
    if not free:
        raise file.error(f"it needs a label and a feature, but its columns are {_listed(names)}")
    return Roles(names, special, free, times)


def named_roles(reading: Reading) -> dict[str, str]:
    flags = {role: getattr(reading, role) for role in ("label", "id", "time", "label_time", "due")}
    return {role: given for role, given in flags.items() if given}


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
