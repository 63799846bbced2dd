"""Embeddings by name, and the form that a name takes in a solver's files."""

import re
import unicodedata
from itertools import count
from typing import Any

from eml.errors import EmlError
from eml.hosts import host_for
from eml.hosts.host import Host

_LONGEST = 64  # of a name's part in a stem; LP files take 255 characters in all


class EmbeddingList(list[Any]):
    """A host's embeddings, oldest first. A name picks one too."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        found = [embedding for embedding in self if embedding.name == key]
        if len(found) > 1:
            raise EmlError(f"Several embeddings are named {key!r}. Ask for those of one block.")
        if not found:
            names = [embedding.name for embedding in self if embedding.name]
            raise EmlError(f"No embedding is named {key!r}. The names are {names[:20]}.")
        return found[0]

    def __contains__(self, key: object) -> bool:
        return any(embedding is key or embedding.name == key for embedding in self)


def embeddings(host: Any) -> EmbeddingList:
    """The embeddings of a host, or of a copy of one. Take one by its position or its name."""
    target = host_for(host)
    target.gather()
    found = EmbeddingList(each for each in target.active() if target.contains(each.placement))
    if not found:
        target.refuse_lost()
    return found


def require_new(host: Host, name: object) -> None:
    if not (isinstance(name, str) and name.strip()):
        raise EmlError(f"`name` must be some text, not {name!r}.")
    for other in host.embeddings:
        placement = other.placement
        if other.name == name and host.is_present(placement) and host.contains(placement):
            raise EmlError(
                f"This model has an embedding named {name!r} already. Choose another name, or "
                f"call eml.embeddings(host)[{name!r}].replace(model)."
            )


def new_stem(host: Host, name: str) -> str:
    """What the names of a fragment's parts begin with: eml_demand, or else eml_demand_2, …"""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", letters))[:_LONGEST]
    first = f"eml_{plain}" if plain[:1].isalpha() else f"eml_model{plain}"  # eml_0 has no name
    taken = host.embeddings.stems
    if not taken:  # a model that was read from a file may hold such names
        taken.update(m[1] for label in host.labels() if (m := re.match(r"(eml_\w+)_output", label)))
    stems = (f"{first}_{number}" if number > 1 else first for number in count(1))
    taken.add(stem := next(stem for stem in stems if stem not in taken))
    return stem
