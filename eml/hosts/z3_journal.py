"""Let an Optimize forget an assertion, which it can do only by popping a scope.

So each embedding opens a hidden scope, and the calls that follow are noted, to be made again.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import z3

_ADDING = "assert_exprs", "assert_and_track", "add_soft", "maximize", "minimize", "from_string"
_MANY = list, tuple, set, Iterator, z3.AstVector, z3.Goal


class _Call(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    owner: int | None = None  # the id of the assertion that it is made for; None for the user


class Journal:
    def __init__(self, model: Any) -> None:
        self.model, self.calls = model, list[_Call]()
        own = {name: partial(self._note, name) for name in (*_ADDING, "push")}
        vars(model).update(own, pop=self._pop, from_file=self._from_file, _eml_journal=self)

    @classmethod
    def of(cls, model: Any) -> "Journal":
        return vars(model).get("_eml_journal") or cls(model)

    def add(self, fact: Any) -> None:
        self._make(_Call("push", (), {}, fact.get_id()))
        self._make(_Call("assert_exprs", (fact,), {}, fact.get_id()))

    def can_forget(self, facts: list[Any]) -> bool:
        """Not in a copy, nor within a later scope, whose end could not bring them back."""
        scopes = {call.owner for call in self.calls if call.name == "push"}
        return None not in scopes and all(fact.get_id() in scopes for fact in facts)

    def forget(self, fact: Any) -> None:
        for call in self._undo([call.owner for call in self.calls].index(fact.get_id())):
            if call.owner != fact.get_id():
                self._make(call)

    def _make(self, call: _Call) -> Any:
        answer = getattr(type(self.model), call.name)(self.model, *call.arguments, **call.options)
        self.calls.append(call)
        return answer

    def _note(self, name: str, *arguments: Any, **options: Any) -> Any:
        kept = tuple(list(each) if isinstance(each, _MANY) else each for each in arguments)
        if self.calls:
            return self._make(_Call(name, kept, options))
        return getattr(type(self.model), name)(self.model, *kept, **options)

    def _from_file(self, filename: str) -> None:
        self._note("from_string", Path(filename).read_text(encoding="utf-8"))

    def _undo(self, first: int) -> list[_Call]:
        undone, self.calls = self.calls[first:], self.calls[:first]
        for _ in (call for call in undone if call.name == "push"):
            type(self.model).pop(self.model)
        return undone

    def _pop(self) -> None:
        """The user's last scope ends, and the hidden ones within it."""
        for j in reversed(range(len(self.calls))):
            if self.calls[j].name == "push" and self.calls[j].owner is None:
                self._undo(j)
                return
        # With no scope open, pop does nothing. Only an assertion that survives it can tell.
        undone, model, plain = self._undo(0), self.model, type(self.model)
        count = len(model.assertions())
        plain.assert_exprs(model, True)
        plain.pop(model)
        for call in undone if len(model.assertions()) > count else ():
            self._make(call)
