"""Sets of the rules that `Instance.rules` names, for algorithms to declare.

Each lists what it includes. A new rule is in none of them, so nothing takes it until it says so.
"""

IDENTICAL = frozenset({"since", "penalty", "milestones", "earlier_plan"})
INDEPENDENT = IDENTICAL | {"modes", "unlike_machines", "no_machines", "capacity", "budget", "total"}
PLAIN = INDEPENDENT | {"after"}
TABULATED = PLAIN | {
    "like_machines_apart",
    "sum",
    "limits",
    "order_ends",
    "deadline",
    "lags",
    "running",
    "shared",
    "exclusive",
    "closed",
    "resumable",
    "setup",
}
EMBEDDED = frozenset({"fine_range", "start", "position", "machine_total"})
MODELLED = TABULATED | EMBEDDED | {"previous", "beside"}
GENERAL = MODELLED | {"opaque"}
