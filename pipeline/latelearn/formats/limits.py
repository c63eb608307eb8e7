"""The largest values that any input may have. Light enough for `--help` to import."""

MAX_ID_LENGTH = 256  # characters, here and below
MAX_NAME_LENGTH = 256  # of a feature, with its path
MAX_LABEL_LENGTH = 256
MAX_DEPTH = 16  # of objects within the features
MAX_LIST_LENGTH = 10_000  # items
