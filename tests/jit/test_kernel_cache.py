"""A copy of the package stands for an install that is upgraded, or cannot be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import latelearn

MODULES = {
    "caller": """
from latelearn import callee
from latelearn.constants import STEP
from latelearn.jit.compiled import kernel

@kernel
def stepped(pair):
    return callee.scaled(pair.first) + STEP
""",
    "callee": """
from latelearn.further import factor
from latelearn.jit.compiled import inner

@inner
def scaled(x):
    return x * factor()
""",
    "further": """
from latelearn.jit.compiled import inlined

@inlined
def factor():
    return 1
""",
    "constants": "STEP = 1",
    "pairs": "import collections; Pair = collections.namedtuple('Pair', 'first second')",
    "unrelated": "NOTHING = 1",
}
SCRIPT = """
from latelearn import caller, pairs, unrelated
print(caller.stepped(pairs.Pair(first=1, second=9)), caller.stepped.stats.cache_hits.total())
"""
IN_PARALLEL = """
from latelearn import caller, pairs
from latelearn.jit.parallel import compile_for, is_compiled
trial = lambda: caller.stepped(pairs.Pair(first=1, second=9))
assert not is_compiled(trial)
compile_for([trial])
print(trial(), caller.stepped.stats.cache_hits.total())
"""


@pytest.fixture
def install(tmp_path):
    source, package = Path(latelearn.__file__).parent, tmp_path / "latelearn"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in MODULES.items():
        (package / f"{name}.py").write_text(text)
    return package


def run(install, script=SCRIPT):
    """Returns the kernel's answer, whether it came from the cache, and the warnings."""
    own = {"PYTHONPATH": str(install.parent), "XDG_CACHE_HOME": str(install.parent / "home")}
    settings = os.environ | own | {"NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", script]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
    return *map(int, done.stdout.split()), done.stderr


def edit(install, name, old, new):
    path = install / f"{name}.py"
    path.write_text(path.read_text().replace(old, new))


def test_a_kernel_is_compiled_again_when_what_it_depends_on_changes_and_only_then(install):
    assert run(install) == (2, 0, "")
    edit(install, "unrelated", "1", "2")
    assert run(install) == (2, 1, "")
    edit(install, "constants", "1", "5")
    assert run(install) == (6, 0, "")
    edit(install, "further", "1", "3")
    assert run(install) == (8, 0, "")
    edit(install, "pairs", "first second", "second first")
    assert run(install) == (8, 0, "")


def test_another_process_compiles_what_is_missing_and_loading_needs_no_compiler(install):
    assert run(install, IN_PARALLEL) == (2, 1, "")
    assert run(install, f"{SCRIPT}import sys; assert 'numba.np.arraymath' not in sys.modules")[1]


def test_with_no_folder_to_write_to_it_runs_and_says_so(install):
    for blocked in (install / "__pycache__", install.parent / "home"):
        blocked.touch()  # a file in a folder's place stops root too
    answer, _, warning = run(install, IN_PARALLEL)
    assert (answer, "set NUMBA_CACHE_DIR" in warning) == (2, True)
