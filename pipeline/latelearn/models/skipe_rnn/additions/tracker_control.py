"""When the tracker starts, and when labels that return make it stop."""

from latelearn.jit.arrays import F32, I64
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.context import COUNT_MASK, MODE_THEN, ROWS_THEN
from latelearn.models.skipe_rnn.options import Settings
from latelearn.models.skipe_rnn.state import Learnt

PATIENCE = 20  # rows without a label before the tracker starts
LONG_SILENCE = 1000  # rows without a label before it starts, however lately it has tried
LEAST_LABELS = 20  # new labels that it needs to start from
BACKOFF_LABELS = 200  # further labels that it needs after it has lost to the network
FIRST_LEAD, GREATEST_LEAD = 3.0, 10.0  # over the network, in labels. It stops below 0.
PROMPT_ROWS = 200  # a label that comes within so many rows leaves little to track,
PROMPT_PENALTY = 0.01  # and takes this from the lead


def wants_tracker(counts: I64, settings: Settings) -> bool:
    stopped = counts[at.SILENCE] >= PATIENCE and counts[at.NEW_LABELS] >= LEAST_LABELS
    is_due = counts[at.ROWS] >= counts[at.NEXT_TRY] or counts[at.SILENCE] == LONG_SILENCE
    free = counts[at.MODE] == at.IDLE and is_due
    return bool(stopped and free and settings.mapping and settings.tracking)


should_start = inlined(wants_tracker)


@inlined
def check(learnt: Learnt, context: F32, lent_right: bool, guessed_right: bool) -> None:
    """Count a true label for or against the running tracker."""
    counts, means = learnt.counts, learnt.means
    gain = int(lent_right) - int(guessed_right) if context[MODE_THEN] == at.ANSWERING else 0
    is_prompt = (counts[at.ROWS] - int(context[ROWS_THEN])) & COUNT_MASK <= PROMPT_ROWS
    lead = min(GREATEST_LEAD, means[at.TRACKER_LEAD] + gain - PROMPT_PENALTY * is_prompt)
    means[at.TRACKER_LEAD] = lead
    if lead < 0:
        counts[at.MODE] = at.IDLE
        if gain < 0:
            counts[at.NEW_LABELS] = -BACKOFF_LABELS
