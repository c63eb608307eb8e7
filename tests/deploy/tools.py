"""The outside programs that check the deployment, and the files that they check."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def tool(name):
    """The program's path. Without it a test skips, or fails if LATELEARN_TEST_REQUIRE_TOOLS=1."""
    if not (path := shutil.which(name)):
        stop = pytest.fail if os.environ.get("LATELEARN_TEST_REQUIRE_TOOLS") == "1" else pytest.skip
        stop(f"{name} is not on PATH")
    return path


def run_tool(name, *arguments, text=None):
    done = subprocess.run(
        [tool(name), *arguments], input=text, capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())
