"""The largest values that any input may have. Light enough for `--help` to import."""

MAX_ID_LENGTH = 256  # characters, here and below
MAX_LABEL_LENGTH = 256
MAX_NAME_LENGTH = 2048  # of a feature, with its path; a survey's question may be one
MAX_NAMES_LENGTH = 1 << 19  # of a row's names together
MAX_DEPTH = 16  # of objects within the features
MAX_ROW_WIDTH = 10_000  # values, with each item of a list
