"""Give the copy of a model the embeddings of the original."""

from collections.abc import Callable
from functools import partial
from typing import Any

from eml.hosts.host import Host, Placement

Finder = Callable[[Placement], Placement | None]  # the same fragment in the copy, if it is there


def inherit(copy: Host, original: Host, find: Finder) -> None:
    copy.embeddings.continue_from(original.embeddings)
    for embedding in original.active():
        if placement := find(embedding.placement):
            copy.embeddings.append(embedding.copied_to(copy, placement))


def follow_copies(host: Host, copying: Callable[..., Any], *methods: str) -> None:
    """Have these methods of the user's model call `copying(host, the plain method, ...)`."""
    for name in methods:
        plain = partial(getattr(type(host.model), name), host.model)
        vars(host.model)[name] = partial(copying, host, plain)
