"""A compiled kernel as it is stored, and as it is loaded again.

numba would first import all that it can compile, SciPy included, and then parse each kernel's
bitcode. That takes longer than a small backtest does, and only compiling needs it.
"""

from typing import Any, NamedTuple

from llvmlite.binding import parse_bitcode
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import compile_result


class Stored(NamedTuple):
    machine_code: bytes
    bitcode: bytes
    symbols: list[str]  # that it defines
    needs_runtime: bool  # numba's, for memory
    description: Any
    environment: Any
    signature: Any


class _Loaded(JITCodeLibrary):  # type: ignore[misc]
    def __init__(self, codegen: Any, stored: Stored) -> None:
        super().__init__(codegen, stored.description.qualname)
        self._bitcode = stored.bitcode
        self.enable_object_caching()
        self._set_compiled_object(stored.machine_code)
        self._finalize_final_module()
        codegen._engine._defined_symbols.update(stored.symbols)

    def _get_module_for_linking(self) -> Any:
        """For a caller that is being compiled."""
        return parse_bitcode(self._bitcode)


def as_stored(compiled: Any) -> Stored:
    (_, _, (machine_code, bitcode)), description, environment, signature, *_ = compiled._reduce()
    module = compiled.library._final_module
    named = [*module.functions, *module.global_variables]
    defined = [each.name for each in named if not each.is_declaration]
    needs_runtime = any("nrt" in each.name.lower() for each in named if each.is_declaration)
    parts = description, environment, signature
    return Stored(machine_code, bitcode, defined, needs_runtime, *parts)


def loaded(stored: Stored, context: Any) -> Any:
    if stored.needs_runtime:
        context.refresh()
    library = _Loaded(context.codegen(), stored)
    return compile_result(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=context.get_executable(library, stored.description, stored.environment),
        library=library,
        fndesc=stored.description,
        environment=stored.environment,
        signature=stored.signature,
        objectmode=False,
        lifted=(),
    )
