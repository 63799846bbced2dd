"""The labels that a user lists for a model that does not store its own, as CatBoost does not."""

from collections.abc import Iterable, Mapping
from typing import Any

from eml.errors import EmlError
from eml.predictors.features import is_missing


class ListedLabels:
    """`categories` is a DataFrame of examples, or a dict from an input to its labels."""

    def __init__(self, categories: Any = None) -> None:
        if not (categories is None or isinstance(categories, Mapping) or _is_table(categories)):
            raise EmlError(
                "categories takes a DataFrame such as the training data, or a dict from an "
                f"input's name or position to its labels, not a {type(categories).__name__}."
            )
        self._given, self._taken = categories, set[Any]()
        self.wanted = False  # set by a reader that has use for them

    def labels_of(self, position: int, name: str) -> list[Any] | None:
        """In the order of a list or of a pandas category, and else sorted."""
        given = self._given
        if given is None:
            return None
        keys = list(given.columns if _is_table(given) else given)
        if _is_table(given) and name == f"x{position}" and name not in keys:
            found = keys[position : position + 1]
        else:
            found = [key for key in keys if key == position or str(key) == name]
        if len(found) > 1 or (_is_table(given) and not found):
            raise EmlError(f"categories has input {name!r} {len(found)} times. Give it once.")
        if not found:
            return None
        self._taken.add(found[0])
        return _distinct(given[found[0]], name)

    def check_taken(self) -> None:
        if self._given is not None and not self.wanted:
            raise EmlError("Only CatBoost models take categories. Leave it out for this model.")
        for key in self._given if isinstance(self._given, Mapping) else ():
            if key not in self._taken:
                raise EmlError(
                    f"categories lists {key!r}, which is no categorical input of the model. Name "
                    "one that is, or give its position."
                )


def _is_table(categories: Any) -> bool:
    return hasattr(categories, "columns")


def _distinct(values: Any, name: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise EmlError(f"Give the labels of {name!r} in categories as a list.")
    ordered = isinstance(values, list | tuple | range) or hasattr(values, "cat")
    values = values.cat.categories if hasattr(values, "cat") else values
    labels = [label for label in dict.fromkeys(values) if not is_missing(label)]
    if not labels:
        raise EmlError(f"categories has no label for {name!r}. List at least one.")
    return labels if ordered else sorted(labels, key=lambda label: (isinstance(label, str), label))
