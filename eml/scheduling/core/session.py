"""What the solvers of one run share: the best plan, the best bound, and the clock."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from eml.scheduling.core.instance import Instance, Plan

T = TypeVar("T")
TOLERANCE = 1e-4  # the gap allowed to a solver that finished its proof on an approximate encoding
_POLL_SECONDS = 0.02
_WIDENING = 5


@dataclass
class Session:
    """Costs and bounds are in the instance's ticks; deadlines are on `time.monotonic`."""

    instance: Instance
    deadline: float
    threads: int
    seed: int = 0
    on_progress: Callable[["Session"], object] = lambda session: None
    plan: Plan | None = None
    cost: float = math.inf
    bound: float = 0.0
    exhausted: bool = False  # an exact solver has finished, and would find no more
    ctrl_c: threading.Event = field(default_factory=threading.Event)
    loads_numba: bool = True  # otherwise the compiled kernel is used only if it is at hand
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def offer(self, plan: Plan) -> None:
        cost = self.instance.cost(plan)
        with self._lock:
            if self.plan is None or cost < self.cost:
                self.plan, self.cost = plan, cost

    def offer_each(self, plans: Iterable[Plan], until: float) -> None:
        """Offer plans that are built on demand: the first, and more while they can end in time."""
        began = time.monotonic()
        for count, plan in enumerate(plans, 1):
            self.offer(plan)
            self.on_progress(self)
            now = time.monotonic()
            if self.proven or self.interrupted or now + (now - began) / count > until:
                break

    def raise_bound(self, bound: float) -> None:
        if self.instance.whole_costs and bound < math.inf:
            bound = math.ceil(bound - 1e-6 - 1e-13 * abs(bound))
        with self._lock:
            self.bound = max(self.bound, bound)

    @property
    def interrupted(self) -> bool:
        return self.ctrl_c.is_set()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Let a first Ctrl-C end the search. As an exception, a library might swallow it."""
        ours = threading.current_thread() is threading.main_thread()
        ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler

        def note(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.ctrl_c.set()

        if ours:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    @property
    def cutoff(self) -> float:
        """Only a bound below this can lead to a better schedule."""
        return self.cost - 0.999 if self.instance.whole_costs else self.cost * (1 - 1e-13)

    def within(self, gap: float) -> bool:
        return self.cost < math.inf and self.cost - self.bound <= gap * self.cost

    @property
    def proven(self) -> bool:
        return self.within(TOLERANCE if self.exhausted else 1e-12)

    @property
    def left(self) -> float:
        """The seconds still worth spending."""
        if self.proven or self.interrupted or self.bound == math.inf:
            return 0.0
        return max(self.deadline - time.monotonic(), 0.0)

    def widths(self, width: int, most: int, until: float) -> Iterator[int]:
        """Ever larger widths for a beam, for as long as the next sweep should end in time."""
        while self.left and (began := time.monotonic()) < until:
            yield width
            now = time.monotonic()
            affordable = 0.8 * width * (until - now) / max(now - began, 1e-6)
            wider = int(min(_WIDENING * width, affordable, most))
            if wider < 1.5 * width:
                return
            width = wider

    def run(
        self,
        tasks: list[Callable[[], T]],
        stop: Callable[[], object] = lambda: None,
    ) -> list[T]:
        """Run tasks in threads, while this one shows progress and listens for Ctrl-C."""
        with ThreadPoolExecutor(len(tasks)) as pool:
            futures = [pool.submit(task) for task in tasks]
            while not all(future.done() for future in futures):
                try:
                    wait(futures, _POLL_SECONDS)
                    self.on_progress(self)
                    if not self.left:
                        stop()
                except KeyboardInterrupt:
                    self.ctrl_c.set()
        return [future.result() for future in futures]
