"""Puts the rows together, under variables for stream, model and partition."""

from itertools import count
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import (
    AnnotationQuery,
    Dashboard,
    DatasourceVariable,
    QueryVariable,
    Row,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from grafana import challenge, internals, overview, scores, services
from grafana.panels import SOURCE
from grafana.queries import changes

PATH = Path(__file__).parent / "dashboards" / "latelearn.json"
_GRID_WIDTH = 24


def as_json() -> str:
    dashboard = (
        Dashboard("latelearn")
        .uid("latelearn")
        .description("Is the model right, are labels arriving, and does the worker keep up?")
        .tags(["latelearn"])
        .time("now-15m", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_variable("stream", ""))
        .with_variable(_variable("model", '{stream=~"$stream"}'))
        .with_variable(_variable("partition", '{stream=~"$stream", model=~"$model"}'))
        .annotation(_changes())
    )
    ids = count(1)
    rows = overview.GLANCE | scores.ROWS | challenge.ROWS | overview.ROWS
    rows |= services.ROWS | internals.ROWS
    for title, lines in rows.items():
        dashboard.with_row(Row(title).id(next(ids)))
        for line in lines:
            for panel in line:
                dashboard.with_panel(panel.id(next(ids)).span(_GRID_WIDTH // len(line)))
    return JSONEncoder(sort_keys=True, indent=1).encode(dashboard.build()) + "\n"


def _changes() -> AnnotationQuery:
    marks = AnnotationQuery().name("Changes of model").datasource(SOURCE)
    marks.enable(True).icon_color("purple").expr(changes()).step("15s")
    return marks.title_format("{{kind}}").text_format("{{stream}}")


def _variable(label: str, among: str) -> QueryVariable:
    return (
        QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values(latelearn_predictions_total{among}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.NATURAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(text="All", value="$__all"))
    )


if __name__ == "__main__":
    PATH.write_text(as_json())
