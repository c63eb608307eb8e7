"""A way to compile a function that only kernels call, in a fraction of the time.

numba optimises each function together with all that it calls, and makes machine code of it, only
to do both again for each caller. Here that is left to the kernel at the top.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Linked, but never handed to the execution engine."""

    @property
    def codegen(self) -> Any:
        """Once it is linked, numba asks for this only to point at machine code."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _ApartLibrary(_Library):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and self.name in function.name:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class LinkedOnly(Compiler):  # type: ignore[misc]
    library = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class NeverInlined(LinkedOnly):
    library = _ApartLibrary
