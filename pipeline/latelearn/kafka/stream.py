"""What a stream's topics are called. Light enough for `--help`."""

import re
from dataclasses import dataclass

from latelearn.errors import SettingsError

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True, kw_only=True)
class Topics:
    """The topics of one stream."""

    stream: str = "latelearn"
    """Names the topics, the workers' consumer group and the metrics."""
    features_topic: str | None = None
    """In place of STREAM.features."""
    labels_topic: str | None = None
    """In place of STREAM.labels."""
    predictions_topic: str | None = None
    """In place of STREAM.predictions."""
    dead_letters_topic: str | None = None
    """In place of STREAM.dead-letters."""
    checkpoints_topic: str | None = None
    """In place of STREAM.checkpoints."""
    replication_factor: int | None = None
    """Copies of each topic that is created. By default 3, or fewer on a smaller cluster."""

    def __post_init__(self) -> None:
        names = self.all
        for name in (self.stream, *names):
            if not _TOPIC_NAME.fullmatch(name):
                raise SettingsError(f"{name!r} must be 1 to 249 letters, digits, '.', '_' or '-'")
        if len(set(names)) < len(names):
            raise SettingsError("the five topics of a stream must differ")
        if self.replication_factor is not None and self.replication_factor < 1:
            raise SettingsError("--replication-factor must be at least 1")

    @property
    def features(self) -> str:
        return self.features_topic or f"{self.stream}.features"

    @property
    def labels(self) -> str:
        return self.labels_topic or f"{self.stream}.labels"

    @property
    def predictions(self) -> str:
        return self.predictions_topic or f"{self.stream}.predictions"

    @property
    def dead_letters(self) -> str:
        return self.dead_letters_topic or f"{self.stream}.dead-letters"

    @property
    def checkpoints(self) -> str:
        return self.checkpoints_topic or f"{self.stream}.checkpoints"

    @property
    def all(self) -> tuple[str, ...]:
        return self.features, self.labels, self.predictions, self.dead_letters, self.checkpoints

    @property
    def group(self) -> str:
        return f"{self.stream}.workers"
