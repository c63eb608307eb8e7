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
