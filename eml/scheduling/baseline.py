"""First come, first served: the plan of a dispatcher that looks at nothing but the releases."""

from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.rulesets import TABULATED
from eml.scheduling.core.timing import timed
from eml.scheduling.local.dispatching import dispatched

NAME = "first come, first served"


def first_come(instance: Instance) -> Plan | None:
    """None where a job has several ways to run, or if the plan breaks a rule."""
    if not instance.rules <= TABULATED - {"modes", "shared"}:
        return None
    order = dispatched(instance, instance.modes, instance.targets.since.astype(float))
    plan = timed(instance, instance.modes, order)
    return None if instance.excess(plan) else plan
