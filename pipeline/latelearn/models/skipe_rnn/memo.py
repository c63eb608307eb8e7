"""The places in a row's memo, which carries what was known at its prediction to its label.

The row's trends come first. Classes are stored plus one, so that 0 is none.
"""

from latelearn.models.skipe_rnn.additions.trends import TRENDS

LENT = TRENDS  # the label that was lent to the row
LATEST = TRENDS + 1  # the latest true label
RECENCY = TRENDS + 2  # of that label: 1 if no row came between
GUESS = TRENDS + 3  # the network's
ROWS_THEN = TRENDS + 4
UPDATES_THEN = TRENDS + 5
MODE_THEN = TRENDS + 6
MEMO_WIDTH = TRENDS + 7
COUNT_MASK = 2**24 - 1  # counts are masked with this, to fit a float32
