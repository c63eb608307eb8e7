"""A row for the inside of each model."""

from grafana.panels import curves
from grafana.queries import level, mean, rise, total

_SKIPE_RNN = [
    curves(
        "Hidden units by partition",
        "SkipE-RNN adds a unit when its bias is high, and removes one when its variance is.",
        "short",
        {"{{partition}}": f"{level('hidden_units')} and {level('units_grown_total')}"},
    ),
    curves(
        "Growth and pruning in 5 minutes",
        "A burst of growth often follows a change of concept.",
        "short",
        {"grown": total(rise("units_grown_total")), "pruned": total(rise("units_pruned_total"))},
    ),
    curves(
        "Lent labels that proved right",
        "While a row's label is late, the model learns from one lent by a similar row.",
        "percentunit",
        {"": " / ".join(total(rise(f"lent_labels_{n}_total")) for n in ("right", "checked"))},
    ),
]

_AUX_NET = [
    curves(
        "Layer weights",
        "How far each layer's head is trusted. The heaviest 32 are shown.",
        "percentunit",
        {"{{layer}}": mean(level("layer_weight", "layer"), "layer")},
    ),
    curves(
        "Active features",
        "Auxiliary features in the latest row. The layers of the others are frozen.",
        "short",
        {"": mean(level("active_features"))},
    ),
]

_PANEL = [
    curves(
        "Members' accuracy",
        "The recent accuracy of each member: champion and challengers on the same traffic.",
        "percentunit",
        {"{{member}}": mean(level("member_accuracy", "member"), "member")},
    ),
    curves(
        "Members' weights",
        "Each member's share of the vote.",
        "percentunit",
        {"{{member}}": mean(level("member_weight", "member"), "member")},
    ),
]

ROWS = {"SkipE-RNN": [_SKIPE_RNN], "Aux-Net and ODL": [_AUX_NET], "Panel": [_PANEL]}
