"""The former interface of `eml.anytime.Kernels`."""

from types import SimpleNamespace
from typing import Any

from eml import anytime
from eml.anytime import Budget
from eml.anytime.kernels import LONGEST_STEP

__all__ = ["LONGEST_STEP", "Kernels"]


class Kernels(anytime.Kernels):
    def pick(self, step: float, job: float, deadline: Any) -> SimpleNamespace | None:
        return super().pick(step, job, Budget(deadline))

    def compiled(self, timeout: float | None = None) -> SimpleNamespace | None:
        self.start_loading()
        return self.wait(None if timeout is None else Budget().within(timeout))
