"""Let records that hold local functions be pickled."""

import pickle
from typing import Any


class HoldsFunctions:
    """A frozen record whose `_functions` name the fields that `pickle` cannot take as they are."""

    _functions: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: _ByValue(getattr(self, name)) for name in self._functions}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = value.held if isinstance(value, _ByValue) else value


class _ByValue:
    def __init__(self, held: Any) -> None:
        self.held = held

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.held

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # type: ignore[import-untyped]

        return pickle.loads, (cloudpickle.dumps(self.held),)
