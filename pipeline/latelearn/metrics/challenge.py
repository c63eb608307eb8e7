"""Where a challenge stands, as plain values and in words."""

from typing import Any

import msgspec

from latelearn.metrics.scores.paired import MARGIN, PairedReport
from latelearn.metrics.scores.summary import amount


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # of the challenge
    source: str  # the challenger's file
    champion: str  # the kind of model, as is the next
    challenger: str
    scores: PairedReport


class ChallengeReport(msgspec.Struct, frozen=True, kw_only=True):
    comparison: Comparison | None = None  # while there is a challenger
    failures: int = 0
    ending: str | None = None  # why the latest challenge ended


def as_json(comparison: Comparison) -> dict[str, Any]:
    scores = comparison.scores
    return {
        "better": scores.better(),
        "judged_by": scores.judged_by,
        "difference": msgspec.to_builtins(scores.difference()),
        "scored": scores.scored,
        "unsettled": scores.unsettled,
        "already_read": scores.already_read,
        "champion": {"model": comparison.champion, **scores.champion},
        "challenger": {
            "model": comparison.challenger,
            "source": comparison.source,
            **scores.challenger,
        },
    }


def as_rows(comparison: Comparison) -> list[tuple[str, ...]]:
    sides = comparison.scores.champion, comparison.scores.challenger
    return [
        ("", "champion", "challenger"),
        ("model", comparison.champion, f"{comparison.challenger} ({comparison.source})"),
        *(
            (name.replace("_", " "), *(amount(s[name]) if name in s else "" for s in sides))
            for name in sides[0] | sides[1]
        ),
    ]


def verdict(comparison: Comparison) -> str:
    scores = comparison.scores
    difference, better, loss = scores.difference(), scores.better(), scores.judged_by
    if difference is None or difference.low is None or difference.high is None:
        lines = [f"{scores.scored:,} labels are too few to tell which is better."]
    else:
        lines = [
            f"On {scores.scored:,} labels, the challenger's {loss.replace('_', ' ')} less the "
            f"champion's is {amount(difference.value)} "
            f"(95% interval: {amount(difference.low)} to {amount(difference.high)}).",
            f"The {better} is better."
            if better
            else f"Neither is yet known to be better by more than {MARGIN:.0%}.",
        ]
    if scores.unsettled:
        lines.append(f"{scores.unsettled:,} labels wait until those of slower classes have come.")
    if scores.already_read:
        lines.append(
            f"{scores.already_read:,} rows are left out, since they are no newer than the data "
            f"that {comparison.source} was trained on."
        )
    return "\n".join(lines)
