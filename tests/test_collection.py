"""The suite runs in several processes, and none starts unless all have collected the same tests."""

import os
import subprocess
import sys


def by_function(names):
    return sorted(names, key=lambda name: name.partition("[")[0])


def test_no_test_is_named_by_the_time_or_in_the_order_of_a_set(request):
    own = dict.fromkeys(item.nodeid for item in request.session.items)
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    command += dict.fromkeys(name.partition("::")[0] for name in own)
    settings = os.environ | {"PYTEST_ADDOPTS": ""}
    printed = subprocess.check_output(command, cwd=request.config.rootpath, env=settings, text=True)
    again = [name for name in printed.split("\n") if name in own]
    assert by_function(again) == by_function(own)
