"""A way to compile a function that only kernels call, in a fraction of the time.

numba optimises each function together with all that it calls, and makes machine code of it, only
to do both again for each caller. Here that is left to the kernel at the top.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from llvmlite.binding import create_new_module_pass_manager
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags

# These serve closures, `with` and expressions of whole arrays, which kernels do not have.
_NEEDLESS = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    typed_passes.NopythonRewrites,
)


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """Optimised once. numba's earlier passes serve reference counts, which kernels do not have."""

    def add_ir_module(self, module: Any) -> None:
        """Nothing writes to a tuple that is passed by reference.

        Unless LLVM knows that, it reads each array's address again after every store.
        """
        for function in module.functions:
            for argument in () if function.is_declaration else function.args:
                target = getattr(argument.type, "pointee", None)
                if argument.name.startswith("arg.") and isinstance(target, ir.LiteralStructType):
                    argument.add_attribute("noalias")
                    size = target.get_abi_size(self._codegen.target_data)
                    argument.attributes.dereferenceable = size
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only enough to keep it small while it is copied from caller to caller."""
        module.data_layout = self._codegen._data_layout
        passes = create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Library(_Whole):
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


class _Flags(Flags):  # type: ignore[misc]
    """numba compiles `min` and the like anew for each set of flags, and compares those slowly."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def copy(self) -> "_Flags":
        """For the functions that this one calls."""
        return _SHARED.setdefault(self.forceinline, self)


_SHARED: dict[bool, _Flags] = {}


class OptimisedOnce(Compiler):  # type: ignore[misc]
    library = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        given, self.state.flags = self.state.flags, _Flags()
        self.state.flags._values.update(given._values)
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]


class LinkedOnly(OptimisedOnce):
    library = _Library


class NeverInlined(LinkedOnly):
    library = _ApartLibrary
