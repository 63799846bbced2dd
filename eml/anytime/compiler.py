"""Hand kernels to numba, with a cache that is rebuilt when it is stale or damaged."""

import json
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from numbers import Number
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

_registered: set[Callable[..., Any]] = set()
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):  # a fork during loading would inherit numba's lock, held
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class CacheMiss(Exception):
    """The cache does not hold the kernels, or cannot be read."""


@dataclass(frozen=True, eq=False)
class KernelSource:
    """`helpers` are the functions that `entries` call.

    `rehearse` calls each entry once with the types that it will meet. `options` go to numba for
    every function, and `helper_options` add to them for the helpers. A helper that several sets
    of kernels share has its own, in an attribute `numba_options`. `lazy_modules` hold code for
    the kernels that imports numba, and so is imported only now. `switches` override global flags
    of the functions: numba does not compile a branch that a flag rules out.
    """

    entries: Sequence[Callable[..., Any]]
    helpers: Sequence[Callable[..., Any]]
    rehearse: Callable[[SimpleNamespace], None]
    options: Mapping[str, Any]
    helper_options: Mapping[str, Any]
    lazy_modules: Sequence[str]
    switches: Mapping[str, bool]

    def __post_init__(self) -> None:
        _ = self.digest  # now, while the files are as they were imported

    def load(self) -> SimpleNamespace:
        """The kernels from the cache, without compiling."""
        with _loading:
            kernels = self._dispatchers()
            try:
                with _refusing_to_compile(kernels):
                    self.rehearse(kernels)
            except Exception as error:  # a damaged file can raise anything
                raise CacheMiss from error
            return kernels

    def compile(self) -> SimpleNamespace:
        """The kernels, from the cache as far as it is sound."""
        with _loading:
            from numba.core.errors import NumbaError

            try:
                self.rehearse(kernels := self._dispatchers())
            except NumbaError:
                raise
            except Exception:
                for dispatcher in vars(kernels := self._dispatchers()).values():
                    dispatcher.recompile()  # which empties its cache
                self.rehearse(kernels)
            return kernels

    @cached_property
    def digest(self) -> str:
        """A checksum of all that is compiled in. numba itself checks only an entry's own file."""
        names = {function.__module__ for function in (*self.entries, *self.helpers)}
        files = [sys.modules[name].__file__ for name in sorted(names)]
        files += [spec.origin for spec in map(find_spec, self.lazy_modules) if spec]
        imported = [_constants(name) for name in sorted({*names, self.rehearse.__module__})]
        chosen = [self.options, self.helper_options, imported, *self.switches.items()]
        settings = json.dumps(chosen, default=sorted)
        sources = b"".join(Path(str(file)).read_bytes() for file in files)
        return f"{zlib.crc32(sources + settings.encode()):08x}"

    @cached_property
    def _functions(self) -> tuple[Sequence[Callable[..., Any]], Sequence[Callable[..., Any]]]:
        """The entries and the helpers; with switches, copies that call one another."""
        if not self.switches:
            return self.entries, self.helpers
        copies = _switched([*self.entries, *self.helpers], self.switches)
        return [copies[f] for f in self.entries], [copies[f] for f in self.helpers]

    def _dispatchers(self) -> SimpleNamespace:
        from numba import njit
        from numba.extending import register_jitable

        from eml.anytime.linking import HelperCompiler

        for name in self.lazy_modules:
            import_module(name)
        entries, helpers = self._functions
        for helper in set(helpers) - _registered:
            options = getattr(helper, "numba_options", {**self.options, **self.helper_options})
            register_jitable(no_cfunc_wrapper=True, pipeline_class=HelperCompiler, **options)(
                helper
            )
            _registered.add(helper)
        jit, dispatchers = njit(nogil=True, no_cfunc_wrapper=True, **self.options), {}
        for entry in entries:
            entry.__qualname__ = f"{entry.__name__}_{self.digest}"  # which names its cache files
            dispatchers[entry.__name__] = jit(entry)
            with suppress(RuntimeError):  # neither the install nor the home can be written to
                dispatchers[entry.__name__].enable_caching()
        return SimpleNamespace(**dispatchers)


def _switched(functions: Sequence[Any], switches: Mapping[str, bool]) -> dict[Any, Any]:
    scopes = {f.__module__: dict(f.__globals__) for f in functions}
    copies = {
        f: FunctionType(f.__code__, scopes[f.__module__], argdefs=f.__defaults__) for f in functions
    }
    for function, copy in copies.items():
        vars(copy).update(vars(function))
    for scope in scopes.values():
        called = {name: f for name, f in scope.items() if isinstance(f, FunctionType)}
        scope.update({name: copies.get(f, f) for name, f in called.items()}, **switches)
    return copies


def _constants(module: str) -> dict[str, str]:
    """A module's numbers and record layouts, which it may have imported from anywhere."""
    named = vars(sys.modules[module]).items()
    return {
        name: repr(getattr(value, "_fields", value))
        for name, value in named
        if isinstance(value, Number | np.dtype) or hasattr(value, "_field_defaults")
    }


@contextmanager
def _refusing_to_compile(kernels: SimpleNamespace) -> Iterator[None]:
    from numba.core import event

    class Refusal(event.Listener):
        def on_start(self, started: Any) -> None:
            if any(started.data["dispatcher"] is entry for entry in vars(kernels).values()):
                raise CacheMiss

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Refusal()):
        yield
