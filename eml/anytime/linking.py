"""A numba pipeline for helpers, which only ever run as part of an entry.

Left alone, numba optimises each helper together with all that it calls, and makes machine code of
it that nothing runs. A helper five calls deep is so compiled six times. Here that is done once, in
the entry.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class HelperLibrary(JITCodeLibrary):
    """LLVM code to be linked into its callers. It has no machine code, and so no addresses."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> SimpleNamespace:
        return SimpleNamespace(set_env=lambda name, environment: None)  # it writes to an address


class HelperCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = HelperLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)
