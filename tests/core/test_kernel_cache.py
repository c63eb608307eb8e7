"""A copy of the package stands for an install that is upgraded, or cannot be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import latelearn

CALLER = """
from latelearn.callee import STEP
from latelearn.core.compiled import kernel

@kernel
def stepped(x):
    return x + STEP
"""
SCRIPT = "from latelearn.caller import stepped as f; print(f(1), f.stats.cache_hits.total())"


@pytest.fixture
def install(tmp_path):
    source, package = Path(latelearn.__file__).parent, tmp_path / "latelearn"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text("STEP = 1")
    return package


def run(install):
    """Returns the kernel's answer, whether it came from the cache, and the warnings."""
    own = {"PYTHONPATH": str(install.parent), "XDG_CACHE_HOME": str(install.parent / "home")}
    settings = os.environ | own | {"NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", SCRIPT]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
    return *map(int, done.stdout.split()), done.stderr


def test_a_change_to_another_file_compiles_the_kernel_again(install):
    assert run(install) == (2, 0, "")
    assert run(install) == (2, 1, "")
    (install / "callee.py").write_text("STEP = 5")
    assert run(install) == (6, 0, "")


def test_with_no_folder_to_write_to_it_runs_and_says_so(install):
    for blocked in (install / "__pycache__", install.parent / "home"):
        blocked.touch()  # a file in a folder's place stops root too
    answer, _, warning = run(install)
    assert (answer, "set NUMBA_CACHE_DIR" in warning) == (2, True)
