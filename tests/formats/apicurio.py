"""A real schema registry: Apicurio's, which has Confluent's interface, pinned by sha256."""

import hashlib
import shutil
import subprocess
import tarfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch
from jgo.maven import MavenContext

from latelearn.local_broker.broker import free_port

VERSION = "2.3.1.Final"
SHA256 = "be3a1b4358cf0e4a1b11a8a4dca04ea9c25f575fb70a9fc93d3f2df0f8fbbfd8"


def _runner():
    folder = Path(pooch.os_cache("latelearn")) / f"apicurio-{VERSION}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            maven = MavenContext(repo_cache=Path(scratch))
            release = maven.project("io.apicurio", "apicurio-registry-app").at_version(VERSION)
            archive = release.artifact(classifier="all", packaging="tar.gz").resolve()
            assert hashlib.sha256(archive.read_bytes()).hexdigest() == SHA256
            with tarfile.open(archive) as packed:
                packed.extractall(Path(scratch, "unpacked"), filter="data")
            with suppress(OSError):  # another process was first
                Path(scratch, "unpacked").rename(folder)
    return next(folder.rglob("*-runner.jar"))


@contextmanager
def running_registry():
    """Its URL. It keeps its schemas in memory."""
    port = free_port()
    settings = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    settings += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    command = [shutil.which("java"), *settings, "-jar", _runner()]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    try:
        deadline = time.monotonic() + 240
        while not _answers(url):
            assert process.poll() is None, "the registry ended"
            assert time.monotonic() < deadline, "the registry did not start"
            time.sleep(0.2)
        yield url
    finally:
        process.kill()
        process.wait()


def _answers(url):
    try:
        with urllib.request.urlopen(f"{url}/subjects", timeout=30):
            return True
    except OSError:
        return False
