"""`python -m tests.deploy.image_start`: how soon a new container is ready, with no Docker.

It runs the commands of the Dockerfile's build stage in a temporary folder, for some minutes.
Then it starts that install, read-only, as a container would: with an empty cache, and once more.
A folder given as an argument keeps the install for the next run.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.local_broker.broker import LocalKafka
from tests.deploy.tools import DEPLOY, ROOT
from tests.integration import harness
from tests.integration.serving import ServeProcess

DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
ROWS = 5000
WORKERS = (
    "--model skipe-rnn",
    "--model aux-net --base-features x1 --balanced",
    "--model odl",
    "--model panel --entity x1 --alert-rate 0.1",
    "--model panel --task regression",
)


def build(folder):
    (source := folder / "source").mkdir(parents=True)
    stage = DOCKERFILE.split("FROM base AS build")[1].split("FROM")[0]
    for verb, rest in re.findall(r"^(ARG|COPY|RUN) (.*)", stage, re.M):
        if verb == "ARG":
            os.environ.setdefault(*rest.split("="))
        elif verb == "RUN":
            command = rest.replace("/opt/latelearn", f"{folder}/opt")
            subprocess.run(command, shell=True, cwd=source, check=True, stdout=subprocess.DEVNULL)
        else:
            for path in (ROOT / name for name in rest.split()[:-1]):
                if path.is_dir():
                    junk = shutil.ignore_patterns("__pycache__")
                    shutil.copytree(path, source / path.name, ignore=junk)
                else:
                    shutil.copy(path, source)
    subprocess.run(["chmod", "-R", "a-w", folder / "opt"], check=True)


def seconds_to_work(kind, connection, topics, folder, *flags):
    """Until a worker has learnt, or a server has answered."""
    began = time.monotonic()
    with kind(connection, topics, folder, *flags) as process:
        process.wait_until_ready()
        if kind is ServeProcess:
            process.predict({"features": {"x1": 1.5, "x2": "a"}}, "?record=false&reasons=2")
        else:
            process.wait_for_total("latelearn_labels_total", ROWS)
        seconds = time.monotonic() - began
        process.stop()
    return seconds


def compare(connection, folder):
    inputs, worst = Topics(stream="inputs"), 0.0
    harness.latelearn(
        "replay", "synthetic-sea", "--limit", ROWS, connection=connection, topics=inputs
    )
    for number, flags in enumerate(WORKERS):
        streams = [
            Topics(
                stream=f"s{number}{turn}",
                features_topic=inputs.features,
                labels_topic=inputs.labels,
            )
            for turn in "ab"
        ]
        for kind, own in ((harness.WorkerProcess, flags.split()), (ServeProcess, ())):
            home = tempfile.mkdtemp(dir=folder)
            os.environ.update(HOME=home)
            new, warm = (seconds_to_work(kind, connection, s, folder, *own) for s in streams)
            print(f"{kind.__name__}, {flags}: new {new:.1f} s, warm {warm:.1f} s", flush=True)
            for kernel in Path(home).glob("numba/*/*/*"):
                print(f"  it had to compile {kernel.stem}")
            worst = max(worst, new / warm)
    return worst


def main():
    os.environ.pop("PYTHONPATH", None)
    os.environ["PATH"] = os.pathsep.join((str(DEPLOY), os.environ["PATH"]))
    with tempfile.TemporaryDirectory(prefix="latelearn-image-") as name:
        folder = Path(name)
        image = Path(sys.argv[1]).resolve() if sys.argv[1:] else folder / "image"
        if not image.exists():
            build(image)
        harness.COMMAND[:] = ["portable", f"{image}/opt/bin/latelearn"]
        with LocalKafka(folder / "kafka", disposable=True) as kafka:
            worst = compare(Connection(bootstrap_servers=kafka.address), folder)
    print(f"a new container takes at most {worst:.2f} times a warm start's time")
    sys.exit(worst > 2)


if __name__ == "__main__":
    main()
