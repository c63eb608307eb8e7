import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_all_the_source_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert packed == {
        path.relative_to(ROOT / top).as_posix()
        for top in ("pipeline", "producers")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    script = (
        "import json, latelearn.local_broker.jars as jars, latelearn_producers.data as data\n"
        "print(json.dumps([jars.__file__, data.__file__, data.open_data('synthetic-sea').size]))"
    )
    settings = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=settings)
    *files, rows = json.loads(printed)
    assert all(Path(file).is_relative_to(site) for file in files)
    assert rows == 50_000
