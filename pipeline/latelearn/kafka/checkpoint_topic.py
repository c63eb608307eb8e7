"""`latest_checkpoint`, under the name by which the command line imports it."""

from latelearn.kafka.checkpoint_reader import latest_checkpoint

__all__ = ["latest_checkpoint"]
