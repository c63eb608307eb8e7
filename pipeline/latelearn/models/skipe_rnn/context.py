"""The places in a row's context, which carries what was known at its prediction to its label.

Classes are stored plus one, so that 0 is none. Waiting rows' contexts are stored, so only append.
"""

TRENDS = 16  # the row's trends come first
LENT = TRENDS  # the label that was lent to the row
LATEST = TRENDS + 1  # the latest true label
RECENCY = TRENDS + 2  # of that label: 1 if no row came between
GUESS = TRENDS + 3  # the network's
ROWS_THEN = TRENDS + 4
UPDATES_THEN = TRENDS + 5
MODE_THEN = TRENDS + 6
SAMPLED_INDEX = TRENDS + 7  # plus one: the first of a few whose trends follow, to be judged
SAMPLE, SAMPLES = TRENDS + 8, 4
CONFIDENCE = SAMPLE + SAMPLES  # the probability that was given to the guess
CONTEXT_WIDTH = CONFIDENCE + 1
COUNT_MASK = 2**24 - 1  # counts are masked with this, to fit a float32
