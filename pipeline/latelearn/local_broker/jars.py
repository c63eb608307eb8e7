"""Apache Kafka's jars, each pinned by sha256 in `kafka-jars.txt`.

The list is what `jgo.resolve` gives for kafka_2.13 and slf4j-simple.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch
from jgo.maven import MavenContext
from rich.console import Console
from rich.progress import track

from latelearn.errors import BrokerError


def kafka_jars() -> list[Path]:
    """The jars in the user's cache. Those that are missing or altered are downloaded first."""
    cache = Path(pooch.os_cache("latelearn")) / "kafka"
    pins = dict(
        map(str.split, files(__package__).joinpath("kafka-jars.txt").read_text().splitlines())
    )
    paths = {name: cache / f"{name.replace(':', '-')}.jar" for name in pins}
    missing = [name for name, path in paths.items() if not _matches(path, pins[name])]
    if missing:
        cache.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(4) as pool:
            done = pool.map(lambda name: _download(name, pins[name], paths[name]), missing)
            title = "Downloading Apache Kafka, once"
            list(track(done, title, len(missing), console=Console(stderr=True)))
    return list(paths.values())


def _matches(path: Path, sha256: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256


def _download(name: str, sha256: str, path: Path) -> None:
    group, artifact, version = name.split(":")
    with TemporaryDirectory(dir=path.parent) as folder:
        project = MavenContext(repo_cache=Path(folder)).project(group, artifact)
        try:
            jar = project.at_version(version).artifact().resolve()
        except (OSError, RuntimeError) as error:
            raise BrokerError(f"cannot download {name}: {error}") from None
        if not _matches(jar, sha256):
            raise BrokerError(f"the download of {name} does not have the pinned sha256")
        draft = Path(folder) / path.name  # `jar` may lie in a repository of the user's
        draft.write_bytes(jar.read_bytes())
        draft.replace(path)
