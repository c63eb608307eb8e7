"""The suite runs in several processes, and none starts unless all have collected the same tests."""

import os
import subprocess
import sys
from pathlib import Path


def test_no_test_is_named_by_the_time_or_in_the_order_of_a_set():
    def collected(hash_seed):
        command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
        settings = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTEST_ADDOPTS": ""}
        printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=settings)
        return [line for line in printed.splitlines() if b"::" in line]

    first = collected("1")
    assert first
    assert collected("2") == first
