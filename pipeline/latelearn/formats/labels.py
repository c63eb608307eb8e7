"""What a label is. Light enough for `--help` to import."""

Label = str | int | bool | float  # the last in regression alone


def label_text(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)
