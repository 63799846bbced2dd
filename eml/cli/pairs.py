"""Flags that take COLUMN=VALUE, and may be repeated."""

from eml.errors import EmlError

Pairs = list[str] | None


def pairs(flag: str, given: Pairs, bare: bool = False) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in given or ():
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or (not value and (equals or not bare)):
            raise EmlError(f"{flag} {entry} is incomplete. Write {flag} COLUMN=VALUE.")
        if name in values:
            raise EmlError(f"{flag} names {name!r} twice. Keep one.")
        values[name] = value
    return values


def limits(flag: str, given: Pairs, bare: bool = False) -> dict[str, float | None]:
    values = pairs(flag, given, bare)
    return {name: number_of(name, text) if text else None for name, text in values.items()}


def number_of(name: str, text: str) -> float:
    try:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        raise EmlError(f"{name!r} needs a number, not {text!r}.") from None
