"""The two kinds of panel that the dashboard is made of."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    BigValueTextMode,
    DataSourceRef,
    GraphThresholdsStyleMode,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    TooltipDisplayMode,
    VisibilityMode,
    VizOrientation,
)
from grafana_foundation_sdk.models.dashboard import Threshold, ThresholdsMode

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
_OWNER = "{{stream}}/{{model}}"


def figure(
    title: str, description: str, unit: str, query: str, *colours: str | float
) -> stat.Panel:
    """The present value. `colours` alternate with the values at which the next one begins."""
    target = prometheus.Dataquery().ref_id("A").expr(query).legend_format(_OWNER).instant()
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .with_target(target)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_thresholds(*colours or ("text",)))
        .color_mode(BigValueColorMode.VALUE)
        .graph_mode(BigValueGraphMode.NONE)
        .text_mode(BigValueTextMode.VALUE_AND_NAME)
        .orientation(VizOrientation.HORIZONTAL)
        .height(4)
    )


def curves(
    title: str,
    description: str,
    unit: str,
    queries: dict[str, str],
    alarm_at: float | None = None,
    owner: str = _OWNER,
) -> timeseries.Panel:
    """Values over time. `queries` are keyed by legend."""
    targets = [
        prometheus.Dataquery()
        .ref_id(chr(ord("A") + number))
        .expr(query)
        .legend_format(f"{owner} {legend}".strip())
        .range()
        for number, (legend, query) in enumerate(queries.items())
    ]
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .targets(targets)
        .legend(legend.placement(LegendPlacement.BOTTOM))
        .tooltip(
            common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING)
        )
        .show_points(VisibilityMode.NEVER)
        .height(8)
    )
    if unit != "percentunit":
        panel.axis_soft_min(0)
    if alarm_at is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_thresholds("green", alarm_at, "red")).thresholds_style(dashed)
        panel.axis_soft_max(alarm_at)
    return panel


def _thresholds(*colours: str | float) -> dashboard.ThresholdsConfig:
    starts = (None, *map(float, colours[1::2]))
    steps = [Threshold(at, str(colour)) for at, colour in zip(starts, colours[::2], strict=True)]
    return dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps)
