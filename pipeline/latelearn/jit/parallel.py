"""Compiles the kernels that are not in the cache, on several cores.

A *trial* is a function that calls some kernels on made-up rows. It stops at the first kernel that
is missing. Another process compiles that one into the cache, and the trial then starts again.
"""

import gc
import os
import pickle
import select
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pkgutil import resolve_name
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from numba.core import event, registry, types

from latelearn.jit.kernel_cache import Missing, NotCachedError, only_cached

Trial = Callable[[], object]
_MOST_PROCESSES = 3  # each takes some 400 MB, and more would only wait for the join's kernel


def is_compiled(trial: Trial) -> bool:
    """Runs it, and loads its kernels, as far as they are in the cache."""
    return not _missing_in(trial)


def compile_for(trials: Sequence[Trial]) -> None:
    """The earlier trials' kernels come first."""
    from tqdm import tqdm

    needs = {trial: missing for trial in trials if (missing := _missing_in(trial))}
    with event.trigger_event("numba:compile"), ExitStack() as stack:
        bar = tqdm(desc="Compiling", unit=" kernels", leave=False, disable=None)
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        processes = [_started(stack) for _ in range(min(cores, _MOST_PROCESSES))]
        _compile(needs, processes, stack.enter_context(bar))
    for trial in needs:  # what could not be put in the cache is compiled here
        trial()


def _compile(needs: dict[Trial, list[Missing]], idle: list[Popen[bytes]], bar: Any) -> None:
    """Takes the trials that succeed out of `needs`."""
    busy: dict[Any, tuple[Popen[bytes], Missing]] = {}
    done: set[Missing] = set()
    while needs:
        wanted = dict.fromkeys(each for own in needs.values() for each in own if each not in done)
        bar.total = len(done) + len(wanted)
        for missing in wanted:
            if idle and all(missing != each for _, each in busy.values()):
                process = idle.pop()
                assert process.stdin
                process.stdin.write(pickle.dumps(missing))
                busy[process.stdout] = process, missing
        for answer in select.select(busy, [], [])[0]:
            if not answer.read(1):
                return
            process, missing = busy.pop(answer)
            idle.append(process)
            done.add(missing)
            bar.update()
        for trial in [trial for trial, own in needs.items() if done.issuperset(own)]:
            needs[trial] = _missing_in(trial)
            if done.intersection(needs[trial]):
                return
            if not needs[trial]:
                del needs[trial]


def _missing_in(trial: Trial) -> list[Missing]:
    token = only_cached.set(True)
    try:
        trial()
    except NotCachedError as error:
        return list(error.args)
    finally:
        only_cached.reset(token)
    return []


def _started(stack: ExitStack) -> Popen[bytes]:
    """Not by multiprocessing, which would run the user's script again."""
    command = [sys.executable, "-P", "-m", __name__]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = Popen(command, 0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=settings)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def _remember_arithmetic() -> None:
    """numba works out the type of each sum and comparison anew, by trying NumPy's rules in turn."""
    context = registry.cpu_target.typing_context
    resolve, known = context.resolve_function_type, dict[Any, Any]()

    def remembering(function: Any, given: Any, named: Any) -> Any:
        is_plain = all(isinstance(kind, types.Number | types.Boolean) for kind in given)
        if named or not is_plain or getattr(function, "__module__", None) != "_operator":
            return resolve(function, given, named)
        if (key := (function, *given)) not in known:
            known[key] = resolve(function, given, named)
        return known[key]

    context.resolve_function_type = remembering


if __name__ == "__main__":
    gc.disable()  # little of what numba makes is ever let go
    _remember_arithmetic()
    while True:  # until its input ends
        name, signature = pickle.load(sys.stdin.buffer)
        resolve_name(name).compile(signature)
        os.write(sys.stdout.fileno(), b".")
