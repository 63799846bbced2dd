"""Kernels that run as plain Python until numba is worth waiting for.

Importing numba and loading its cache takes about half a second, and compiling takes several. So a
small job is interpreted, and a larger one waits for a loading thread, but never past its budget.
A cold cache is filled by a child process, which neither slows this one nor keeps it from exiting.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from eml.anytime.budget import Budget
from eml.anytime.compiler import CacheMiss, KernelSource
from eml.anytime.threads import POLL_SECONDS, Hook

LOADING_SECONDS = 1.0  # a first run that is shorter, and has other work to do, does not load numba
LOAD_AFTER = 0.4  # seconds that a process interprets before it loads numba in the background
PATIENCE = 1.0  # seconds that one job interprets before it waits for numba
LONGEST_STEP = 0.15  # seconds; a longer step waits for the cache to load
LONGEST_COLD_STEP = 2.0  # and a step longer than this waits even for the compiler

# The child is waited for, so it neither collects its garbage nor tidies up at its end.
_CHILD = (
    "import gc, os, pkgutil, sys; gc.disable(); _, name, *sys.path = sys.argv; "
    "pkgutil.resolve_name(name).compile(); os._exit(0)"
)


class Kernels:
    """Functions in numba's subset of Python, as namespaces with the entries under their names.

    `name` is where this object lives, as "module:attribute". The rest is as in `KernelSource`.
    Ask for them with `wait` if they must be compiled, with `pick` if they can be interpreted, and
    with `ready` if there is other work to do meanwhile.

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
        lazy_modules: Sequence[str] = (),
        switches: Mapping[str, bool] | None = None,
    ) -> None:
        self.interpreted = SimpleNamespace(**{entry.__name__: entry for entry in entries})
        self._name = name
        self._source = KernelSource(
            entries=entries,
            helpers=helpers,
            rehearse=rehearse,
            options=options,
            helper_options=helper_options or {},
            lazy_modules=lazy_modules,
            switches=switches or {},
        )
        self._compiled: Future[SimpleNamespace] = Future()
        self._loaders: dict[int, threading.Thread] = {}  # by process, since a fork has no threads
        self._interpreted_seconds, self._missed = 0.0, False
        self._first_run: float | None = None

    @property
    def is_loaded(self) -> bool:
        return self._compiled.done()

    @property
    def is_loading(self) -> bool:
        return os.getpid() in self._loaders and not self._compiled.done()

    @property
    def is_compiling(self) -> bool:
        """Whether the cache was cold, so that the compiled form is still seconds away."""
        return self._missed and self.is_loading

    def wait(
        self, budget: Budget | None = None, poll: Hook | None = None
    ) -> SimpleNamespace | None:
        """The compiled form, or None if the budget ends first."""
        return self._wait(budget or Budget(), poll, lambda: False)

    def ready(self, budget: Budget, poll: Hook | None = None) -> SimpleNamespace | None:
        """The compiled form, after a wait for the cache but not for the compiler; else None.

        A first short run does not load the cache, which would take most of its time.
        """
        self._first_run = self._first_run or budget.began
        is_short = budget.left < LOADING_SECONDS and budget.began == self._first_run
        if is_short and "numba" not in sys.modules:
            return None
        return self._wait(budget, poll, lambda: self.is_compiling)

    def pick(self, step: float, job: float, budget: Budget) -> SimpleNamespace | None:
        """The faster form for one step, or None if neither can run within the budget.

        `step` and `job` estimate the seconds to interpret this step, and the job up to its end.
        """
        if self._compiled.done():
            return self._compiled.result()
        if step <= min(LONGEST_STEP, budget.left) and job <= PATIENCE:
            self._interpreted_seconds += step
            if self._interpreted_seconds > LOAD_AFTER:
                self.start_loading()
            return self.interpreted

        def can_interpret() -> bool:  # threads take turns at the interpreter
            affordable = min(LONGEST_COLD_STEP, budget.left / (2 * budget.threads))
            return self.is_compiling and step < affordable

        compiled = self._wait(budget, None, can_interpret)
        return compiled or (self.interpreted if budget.left else None)

    def compile(self) -> SimpleNamespace:
        """Load or compile the kernels in this thread, however long that takes."""
        return self._source.compile()

    def start_loading(self) -> None:
        # Loaders are not daemons, since LLVM must not be stopped halfway.
        loader = threading.Thread(target=self._load, daemon=False)
        if self._loaders.setdefault(os.getpid(), loader) is loader and not self._compiled.done():
            loader.start()

    def _wait(
        self, budget: Budget, poll: Hook | None, give_up: Callable[[], bool]
    ) -> SimpleNamespace | None:
        while not self._compiled.done():
            if not (left := budget.left) or give_up():
                return None
            self.start_loading()
            wait([self._compiled], min(left, POLL_SECONDS))
            if poll:
                poll()
        return self._compiled.result()

    def _load(self, may_compile: bool = False) -> None:
        try:
            self._compiled.set_result(self.compile() if may_compile else self._source.load())
        except CacheMiss:
            self._missed = True
            self._compile_in_child()
        except Exception as error:  # raised again in whoever asks for the kernels
            self._compiled.set_exception(error)

    def _compile_in_child(self) -> None:
        """Load once the child ends. If it could not fill the cache, that load compiles."""
        quiet = subprocess.DEVNULL
        try:
            child = subprocess.Popen(
                compile_command(self._name), stdin=quiet, stdout=quiet, stderr=quiet
            )
        except OSError:
            return self._load(may_compile=True)

        def load_later() -> None:
            child.wait()
            _start(threading.Thread(target=self._load, args=(True,), daemon=False))

        _start(threading.Thread(target=load_later, daemon=True))


def compile_command(name: str) -> list[str]:
    """The process that fills the cache for the kernels at "module:attribute"."""
    return [sys.executable, "-P", "-c", _CHILD, name, *map(str, sys.path)]


def _start(thread: threading.Thread) -> None:
    with suppress(RuntimeError):  # Python is exiting
        thread.start()
