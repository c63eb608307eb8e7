"""Failures that a user can mend. The command line prints each as one line, with no traceback."""


class LatelearnError(Exception):
    """The base of every error that latelearn raises on purpose."""


class SettingsError(LatelearnError, ValueError):
    """A flag or argument is wrong, or contradicts another."""


class DataError(LatelearnError, ValueError):
    """A file, row or label cannot be used."""


class StateError(LatelearnError):
    """A checkpoint or model file cannot be used."""


class BrokerError(LatelearnError):
    """Kafka cannot be reached or started, or refuses a request."""


class RecordError(DataError):
    """One record cannot be used. `reason` is among `REASONS`, so that it can label a metric."""

    REASONS = (
        "not_json",
        "wrong_shape",
        "no_id",
        "infinite_value",
        "future_time",
        "too_large",
        "too_deep",
        "too_many_classes",
        "no_schema",
        "not_decodable",
        "bad_weight",
        "bad_amount",
    )

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason

    def __str__(self) -> str:
        return str(self.args[1])
