import pytest

from latelearn_producers.data import open_data
from latelearn_producers.settings import Reading


@pytest.fixture
def opened(tmp_path):
    """Saves text or bytes as a file, and opens it."""

    def open_(content, name="data.csv", **reading):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_data(path, Reading(**reading))

    return open_


@pytest.fixture
def read(opened):
    """The same, and gives its rows as (features, label)."""

    def read_(*arguments, **reading):
        whole = opened(*arguments, **reading).whole()
        return list(zip(whole.features.to_dicts(), whole.labels, strict=True))

    return read_
