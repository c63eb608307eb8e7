"""`latelearn.backtest`: the command `evaluate`, for data frames."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from inspect import cleandoc
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from docstring_parser import parse_from_object

from latelearn.api import frames
from latelearn.api.results import Backtest
from latelearn.backtesting.run import run
from latelearn.backtesting.settings import Settings
from latelearn.errors import SettingsError
from latelearn.formats.labels import Label, label_text
from latelearn.formats.shape import TimeUnit
from latelearn.kafka.connection import Mechanism, Protocol
from latelearn.models.spec import Backend, Objective, Task

_Path = str | os.PathLike[str]
_Names = str | Sequence[str]
_Duration = str | float | timedelta
_Moment = str | float | date
_GROUPS: dict[str, Any] = get_type_hints(Settings)


def backtest(
    rows: Any = None,
    labels: Any = None,
    *,
    # Reading the data
    id: str | None = None,
    time: str | None = None,
    label: str | None = None,
    label_time: str | None = None,
    label_value: Label | None = None,
    due: str | None = None,
    baseline: str | None = None,
    weight: str | None = None,
    ignore: _Names = (),
    missing_label: Label | Sequence[Label] | None = None,
    time_format: str | None = None,
    time_unit: TimeUnit | None = None,
    header: bool | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str = "utf-8",
    data_dir: _Path | None = None,
    # The model
    model: str | None = None,
    task: Task | None = None,
    objective: Objective | None = None,
    classes: Sequence[Label] = (),
    backend: Backend | None = None,
    entity: _Names = (),
    windows: _Names = (),
    category: _Names = (),
    text: _Names = (),
    number: _Names = (),
    base_features: _Names | int = (),
    balanced: bool | None = None,
    positive: Label | None = None,
    threshold: float | None = None,
    alert_rate: float | None = None,
    amount: str | None = None,
    declines: bool | None = None,
    explore: float | None = None,
    members: _Names = (),
    option: Mapping[str, Any] | _Names = (),
    seed: int | None = None,
    load: _Path | None = None,
    allow_pickle: bool = False,
    # Waiting for labels
    label_on_expiry: Label | None = None,
    max_age: _Duration | None = None,
    settle_after: _Duration | None = None,
    correction_window: _Duration | None = None,
    max_waiting: int | None = None,
    max_waiting_values: int | None = None,
    max_classes: int | None = None,
    max_entities: int | None = None,
    # The scenario
    delay: str | int | timedelta = "0",
    skip_labels: _Names | tuple[_Moment, _Moment] = (),
    initial_labels: int = 0,
    availability: float = 1.0,
    obsolete_after: int | None = None,
    sudden_at: int | None = None,
    shuffle: bool = False,
    limit: int | None = None,
    rate: float | None = None,
    chunk: int | None = None,
    # Files to write
    predictions: _Path | None = None,
    report: _Path | None = None,
    examples: _Path | None = None,
    plot: _Path | None = None,
    save: _Path | None = None,
    # A stream in place of the rows
    stream: str | None = None,
    features_topic: str | None = None,
    labels_topic: str | None = None,
    id_field: str | None = None,
    features_field: str | None = None,
    label_field: str | None = None,
    time_field: str | None = None,
    label_id_field: str | None = None,
    label_time_field: str | None = None,
    due_field: str | None = None,
    baseline_field: str | None = None,
    ignore_field: _Names = (),
    bootstrap_servers: str = "",
    kafka_config: _Path | None = None,
    security_protocol: Protocol | None = None,
    sasl_mechanism: Mechanism | None = None,
    sasl_username: str | None = None,
    sasl_password: str | None = None,
    ssl_ca_file: _Path | None = None,
    ssl_cert_file: _Path | None = None,
    ssl_key_file: _Path | None = None,
    ssl_key_password: str | None = None,
    schema_registry_url: str | None = None,
    schema_registry_user_info: str | None = None,
    schema_registry_ca_file: _Path | None = None,
    schema_registry_cert_file: _Path | None = None,
    schema_registry_key_file: _Path | None = None,
    progress: bool = True,
) -> Backtest:
    """Play a history as a live stream: answer each row in time order, and learn its label later.

    The keywords are the flags of `latelearn evaluate`. Lists, numbers, dates and `timedelta`s may
    stand for a flag's text, and `option` takes a dict.

    >>> import pyarrow as pa
    >>> rows = pa.table({"id": range(900), "at": range(900), "km": [1, 8, 9] * 300})
    >>> labels = pa.table({"id": range(900), "known": range(50, 950), "late": [0, 1, 1] * 300})
    >>> result = backtest(rows, labels, time="at", label_time="known", model="panel")
    >>> result.scores["scored"], result.model.predict_one({"km": 9})
    (900, 1)

    Parameters
    ----------
    rows
        A pandas, polars or Arrow frame in any order, or anything that `latelearn evaluate` reads.
    labels
        A frame or a file with the rows' ids, their labels and when those arrived. Leave it out if
        the labels are among the rows.
    progress
        Show a progress bar once a step has taken a second.
    """
    # Each keyword goes to the group of flags that has a field of its name.
    keywords = dict(locals())
    named = [id, time, label, label_time, due, baseline, weight]
    data = os.fspath(rows) if frames.is_path(rows) else rows
    if rows is not None and not frames.is_path(rows):
        data = frames.table_of("rows", rows, named)
    table = None
    if labels is not None and not frames.is_path(labels):
        table, keywords["labels"] = frames.table_of("labels", labels, named), None
    settings = Settings(**{name: _group(group, keywords) for name, group in _GROUPS.items()})
    finished = run(data, settings, labels=table, keeps_rows=True, shows_progress=progress)
    finished.id_type = frames.id_type(data, finished.prepared.input.roles.get("id"))
    finished.write_outputs()
    return Backtest(finished, frames.converter(rows))


def _flags_help() -> str:
    """The keywords' documentation is that of the flags."""
    lines: dict[str, str | None] = {}
    for group in _GROUPS.values():
        for part in group.__mro__[:-1]:
            lines |= {p.arg_name: p.description for p in parse_from_object(part).params}
        for name, kind in get_type_hints(group, include_extras=True).items():
            if get_origin(kind) is Annotated:
                lines[name] = get_args(kind)[1].help
    del lines["labels"]
    return "".join(f"\n{name}\n{indent(text or '', '    ')}" for name, text in lines.items())


backtest.__doc__ = cleandoc(backtest.__doc__ or "") + _flags_help()


def _group(group: Any, keywords: Mapping[str, Any]) -> Any:
    values = {}
    for name, kind in get_type_hints(group).items():
        try:
            values[name] = _as_flag(name, keywords[name], kind)
        except (msgspec.ValidationError, TypeError) as error:
            raise SettingsError(f"wrong {name} for backtest: {error}") from None
    return group(**values)


def _as_flag(name: str, value: Any, kind: Any) -> Any:
    """What the command line would have made of it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if get_origin(kind) is tuple:
        return _texts(name, value)
    if value is None:
        return msgspec.convert(value, kind)
    if Path in get_args(kind):
        return Path(value)
    if kind is str or str in get_args(kind):
        return ",".join(_texts(name, value))
    return msgspec.convert(value, kind)


def _texts(name: str, value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, Mapping):
        return tuple(f"{key}={','.join(_texts(key, own))}" for key, own in value.items())
    if isinstance(value, timedelta):
        return (f"{value.total_seconds():f}s",)
    if isinstance(value, date):
        return (value.isoformat(),)
    if not isinstance(value, list | tuple | set):
        return (label_text(value),)
    texts = tuple(text for item in value for text in _texts(name, item))
    is_pair = name == "skip_labels" and len(texts) == 2 and ".." not in texts[0]
    return ("..".join(texts),) if is_pair else texts
