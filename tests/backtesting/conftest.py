import json

import pandas as pd
import pytest

from latelearn.cli import app


@pytest.fixture
def evaluated(tmp_path, capsys, monkeypatch):
    """Runs `evaluate`, with any frame saved as CSV. Gives its JSON and its prediction records."""
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def argument(place, value):
        if not isinstance(value, pd.DataFrame):
            return str(value)
        value.to_csv(path := tmp_path / f"{place}.csv", index=False)
        return str(path)

    def run(*arguments):
        out = tmp_path / "predictions.jsonl"
        texts = [argument(*each) for each in enumerate(arguments)]
        app(["evaluate", *texts, "--json", "--predictions", str(out)], result_action="return_value")
        records = [json.loads(line) for line in out.read_text().splitlines()]
        return json.loads(capsys.readouterr().out.splitlines()[-1]), records

    return run
