"""Kernels that run as plain Python until numba is worth waiting for.

Importing numba and loading its cache takes about half a second, and compiling takes several. So a
small job is interpreted, and a larger one waits for a loading thread, but never past its deadline.
A cold cache is filled by a child process, which neither slows this one nor keeps it from exiting.
"""

import inspect
import os
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

LOAD_AFTER = 0.4  # seconds that a process interprets before it loads numba in the background
PATIENCE = 1.0  # seconds that one job interprets before it waits for numba
LONGEST_STEP = 0.15  # a single step that would take longer is never interpreted

_CHILD = "import pkgutil, sys; _, name, *sys.path = sys.argv; pkgutil.resolve_name(name).compile()"
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):  # a fork during loading would inherit numba's lock, held
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Kernels:
    """Functions in numba's subset of Python, as namespaces with the entries under their names.

    `name` is where this object lives, as "module:attribute". `helpers` are the functions that
    `entries` call. `rehearse` calls each entry once with the types that it will meet. `options`
    go to numba for every function, and `helper_options` add to them for the helpers.

    Call an entry that returns arrays or tuples from a worker thread: on the main thread, numba
    crashes if Ctrl-C arrives while it builds the result.
    """

    def __init__(
        self,
        name: str,
        entries: Sequence[Callable[..., Any]],
        helpers: Sequence[Callable[..., Any]],
        rehearse: Callable[[SimpleNamespace], None],
        options: Mapping[str, Any],
        helper_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.interpreted = SimpleNamespace(**{entry.__name__: entry for entry in entries})
        self._name, self._helpers, self._rehearse = name, list(helpers), rehearse
        self._options, self._helper_options = options, {**options, **(helper_options or {})}
        self._compiled: Future[SimpleNamespace] = Future()
        self._loaders: dict[int, threading.Thread] = {}  # by process, since a fork has no threads
        self._interpreted_seconds, self._missed = 0.0, False
        self._digest = _digest_of_sources([*entries, *helpers, rehearse])

    @property
    def is_compiling(self) -> bool:
        """Whether the cache was cold, so that the compiled form is still seconds away."""
        return self._missed and os.getpid() in self._loaders and not self._compiled.done()

    def pick(self, step: float, job: float, deadline: float) -> SimpleNamespace | None:
        """The faster form for one step, or None if neither can run by the deadline.

        `step` and `job` estimate the seconds to interpret this step, and the job up to its end.
        """
        if self._compiled.done():
            return self._compiled.result()
        left = deadline - time.monotonic()
        if step > min(LONGEST_STEP, left) or job > PATIENCE:
            return self.compiled(min(left, threading.TIMEOUT_MAX))
        self._interpreted_seconds += step
        if self._interpreted_seconds > LOAD_AFTER:
            self._start_loading()
        return self.interpreted

    def compiled(self, timeout: float | None = None) -> SimpleNamespace | None:
        """The compiled form, or None if it is not ready in time."""
        if not self._compiled.done():
            self._start_loading()
        return self._compiled.result() if wait([self._compiled], timeout).done else None

    def compile(self, cached_only: bool = False) -> SimpleNamespace:
        """Load or compile the kernels in this thread, however long that takes."""
        with _loading:
            from numba import njit
            from numba.extending import register_jitable

            while self._helpers:
                register_jitable(no_cfunc_wrapper=True, **self._helper_options)(self._helpers.pop())
            jit = njit(nogil=True, no_cfunc_wrapper=True, **self._options)
            entries = {}
            for name, entry in vars(self.interpreted).items():
                # numba checks only the entry's own file, so the cache's name answers for the rest.
                entry.__qualname__ = f"{name}_{self._digest}"
                entries[name] = jit(entry)
                with suppress(RuntimeError):  # neither the install nor the home can be written to
                    entries[name].enable_caching()
            with _refusing_to_compile(list(entries.values())) if cached_only else nullcontext():
                self._rehearse(kernels := SimpleNamespace(**entries))
            return kernels

    def _start_loading(self) -> None:
        # Loaders are not daemons, since LLVM must not be stopped halfway.
        loader = threading.Thread(target=self._load, args=(True,), daemon=False)
        if self._loaders.setdefault(os.getpid(), loader) is loader:
            loader.start()

    def _load(self, cached_only: bool) -> None:
        try:
            self._compiled.set_result(self.compile(cached_only))
        except _CacheMiss:
            self._missed = True
            self._compile_in_child()
        except Exception as error:  # raised again in whoever asks for the kernels
            self._compiled.set_exception(error)

    def _compile_in_child(self) -> None:
        """Load once the child ends. If it could not fill the cache, that load compiles."""
        command = [sys.executable, "-P", "-c", _CHILD, self._name, *map(str, sys.path)]
        quiet = subprocess.DEVNULL
        try:
            child = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
        except OSError:
            return self._load(cached_only=False)

        def load_later() -> None:
            child.wait()
            _start(threading.Thread(target=self._load, args=(False,), daemon=False))

        _start(threading.Thread(target=load_later, daemon=True))


def _digest_of_sources(functions: Sequence[Callable[..., Any]]) -> str:
    """A checksum of these functions' modules, and of their neighbours that those import from."""
    names = {function.__module__ for function in functions}
    packages = tuple(name.rpartition(".")[0] + "." for name in names)
    for name in list(names):
        used = (getattr(value, "__module__", None) for value in vars(sys.modules[name]).values())
        names |= {other for other in used if other and other.startswith(packages)}
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(names))
    return f"{zlib.crc32(b''.join(sources)):08x}"


def _start(thread: threading.Thread) -> None:
    with suppress(RuntimeError):  # Python is exiting
        thread.start()


class _CacheMiss(Exception):
    pass


@contextmanager
def _refusing_to_compile(dispatchers: Sequence[Any]) -> Iterator[None]:
    from numba.core import event

    class Refusal(event.Listener):
        def on_start(self, started: Any) -> None:
            if any(started.data["dispatcher"] is dispatcher for dispatcher in dispatchers):
                raise _CacheMiss

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Refusal()):
        yield
