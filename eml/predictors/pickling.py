"""Let records that hold local functions be pickled."""

import pickle
import sys
from io import BytesIO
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
        return pickle.loads, (_dumps(self.held),)


def _dumps(held: Any) -> bytes:
    import cloudpickle  # type: ignore[import-untyped]

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if (torch := sys.modules.get("torch")) and isinstance(part, torch.jit.ScriptModule):
                torch.jit.save(part, saved := BytesIO())  # it has only a format of its own
                return torch.jit.load, (BytesIO(saved.getvalue()),)
            return super().reducer_override(part)

    Pickler(file := BytesIO()).dump(held)
    return file.getvalue()
