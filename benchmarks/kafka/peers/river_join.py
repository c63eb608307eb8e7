"""What a user of River would glue to a consumer: a dict join around logistic regression."""

from typing import Any

from river import linear_model, preprocessing

Record = dict[str, Any]

_model: Any = preprocessing.StandardScaler() | linear_model.LogisticRegression()
_rows: dict[str, Record] = {}
_early_labels: dict[str, int] = {}


def on_row(row: Record) -> Record:
    id_, features = row["id"], row["features"]
    up = _model.predict_proba_one(features)[True]
    if id_ in _early_labels:
        _model.learn_one(features, _early_labels.pop(id_))
    else:
        _rows[id_] = features
    probabilities = {"0": 1 - up, "1": up}
    return {"id": id_, "prediction": int(up > 0.5), "probabilities": probabilities, "model": "lr"}


def on_label(label: Record) -> None:
    if label["id"] in _rows:
        _model.learn_one(_rows.pop(label["id"]), label["label"])
    else:
        _early_labels[label["id"]] = label["label"]


def on_departure(row: Record) -> Record:
    """A nested record of flights, with an input for each value of a text."""
    features = {f"{k}={v}": 1.0 for group in ("aircraft", "route") for k, v in row[group].items()}
    features |= {
        k: v for group in ("plan", "weather") for k, v in row[group].items() if v is not None
    }
    return on_row({"id": row["leg"]["id"], "features": features})


def on_arrival(label: Record) -> None:
    on_label({"id": label["leg_id"], "label": label["late"]})
