"""CVXPY's expressions and constraints as terms over single entries of its variables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from operator import is_
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.cvxcore.python.canonInterface import get_problem_matrix
from cvxpy.lin_ops.lin_op import CONSTANT_ID
from cvxpy.lin_ops.lin_utils import create_var
from cvxpy.reductions import Dcp2Cone
from scipy import sparse

from eml.errors import EmlError
from eml.hosts.host import Linear
from eml.predictors.arrays import Floats

_SIDES: dict[Any, tuple[float, float]] = {
    cp.constraints.Equality: (0.0, 0.0),
    cp.constraints.Zero: (0.0, 0.0),
    cp.constraints.Inequality: (-np.inf, 0.0),
    cp.constraints.NonPos: (-np.inf, 0.0),
    cp.constraints.NonNeg: (0.0, np.inf),
}
_STRUCTURES = "complex", "imag", "symmetric", "diag", "PSD", "NSD", "hermitian", "sparsity"


@dataclass(frozen=True, eq=False, slots=True)
class Element:
    """One entry of a Variable or a Parameter, counted down the columns as CVXPY does."""

    leaf: Any
    index: int


def elements(leaf: Any) -> Any:
    """A flat array of a leaf's elements, which are the same objects every time."""
    if "_eml_elements" not in vars(leaf):
        leaf._eml_elements = np.array([Element(leaf, j) for j in range(leaf.size)], object)
    return leaf._eml_elements


def leaves_of(handles: Iterable[Element]) -> list[Any]:
    return list({id(handle.leaf): handle.leaf for handle in handles}.values())


def stacked(handles: Sequence[Element]) -> tuple[Any, Any]:
    """One vector of all the leaves of some elements, and the place of each element in it."""
    leaves = leaves_of(handles)
    firsts = dict(zip(map(id, leaves), np.cumsum([0, *(x.size for x in leaves)]), strict=False))
    vectors = [x if x.ndim == 1 else cp.vec(x, order="F") for x in leaves]
    position = np.array([firsts[id(handle.leaf)] + handle.index for handle in handles], np.int64)
    return vectors[0] if len(vectors) == 1 else cp.hstack(vectors), position


def flat(leaf: Any, values: Any) -> Any:
    values = values.toarray() if sparse.issparse(values) else values
    return np.broadcast_to(values, leaf.shape).flatten("F")


def domain_of(leaf: Any) -> Floats:
    """For each entry: lower, upper, and 1 if it is an integer."""
    lower, upper = (flat(leaf, end).astype(float) for end in leaf.get_bounds())
    for ends, tighter, bound in zip(
        (lower, upper), (np.maximum, np.minimum), leaf.bounds or (), strict=False
    ):
        if isinstance(bound, cp.Expression) and bound.value is not None:
            tighter(ends, flat(leaf, bound.value), out=ends)
    boolean, integer = (_marked(leaf, index) for index in (leaf.boolean_idx, leaf.integer_idx))
    lower[boolean], upper[boolean] = np.maximum(lower[boolean], 0), np.minimum(upper[boolean], 1)
    return np.column_stack([lower, upper, boolean | integer])


def _marked(leaf: Any, index: Any) -> Any:
    marked = np.zeros(leaf.size, bool)
    if len(index):
        marked[np.ravel_multi_index(index, leaf.shape or (1,), order="F")] = True
    return marked


def structures(leaf: Any) -> list[str]:
    return [f"a variable with {name}=True" for name in _STRUCTURES if leaf.attributes[name]]


class Entries:
    """A vector or matrix of inputs. Its Parameters are looked at once for each pass through it."""

    def __init__(self, expression: Any) -> None:
        self.expression, self.last = expression, expression.size
        self.order = np.arange(expression.size).reshape(expression.shape, order="F").ravel()

    def terms(self, position: int) -> Linear | None:
        if position <= self.last:
            self.found = input_terms(self.expression)
        self.last = position
        return None if self.found is None else self.found[self.order[position]]


@dataclass(frozen=True, eq=False)
class Expression:
    """One entry of a vector or a matrix, which CVXPY would be slow to index."""

    whole: Entries
    position: int


def input_terms(expression: Any) -> list[Linear] | None:
    """Each entry's terms, or None if it is not affine. A Parameter with bounds stays a term."""
    if isinstance(expression, cp.Variable):
        return [Linear([each], [1.0], 0.0) for each in elements(expression)]
    if isinstance(expression, cp.atoms.affine.index.index) and not expression.shape:
        (whole,) = expression.args
        if isinstance(whole, cp.Variable):  # x[i], which is too common to be compiled each time
            grid = elements(whole).reshape(whole.shape, order="F")
            return [Linear([grid[expression.key].item()], [1.0], 0.0)]
    return _remembered(expression, _input_terms)


def _input_terms(expression: Any) -> list[Linear] | None:
    bounded = [p for p in expression.parameters() if np.isfinite(domain_of(p)).all()]
    for kept in bounded, []:  # a Parameter that multiplies a variable cannot stay
        stand_ins: dict[int, Any] = {
            id(parameter): cp.Variable(parameter.shape) for parameter in kept
        }
        for parameter in kept:
            stand_ins[id(parameter)]._eml_elements = elements(parameter)
        if (plain := _evaluated(expression, stand_ins)).is_affine() and not plain.is_complex():
            return _compiled([_without_cumsums(plain)])
    return None


def _evaluated(node: Any, stand_ins: dict[int, Any]) -> Any:
    """With a stand-in or else its value for each Parameter."""
    if not isinstance(node, cp.Parameter):
        return _rebuilt(node, [_evaluated(arg, stand_ins) for arg in node.args])
    if id(node) not in stand_ins and node.value is None:
        raise EmlError(f"The Parameter {node.name()} has no value. Set its value first.")
    return stand_ins[id(node)] if id(node) in stand_ins else cp.Constant(node.value)


def _without_cumsums(node: Any) -> Any:
    """CVXPY writes a cumulative sum with new variables, but an input needs its terms."""
    args = [_without_cumsums(arg) for arg in node.args]
    if not isinstance(node, cp.cumsum):
        return _rebuilt(node, args)
    axis = int(np.mod(node.axis or 0, node.ndim))
    before, after = (
        sparse.eye_array(prod(part)) for part in (node.shape[:axis], node.shape[axis + 1 :])
    )
    running = sparse.kron(before, sparse.kron(np.tri(node.shape[axis]), after), "csr")
    return cp.reshape(running @ cp.vec(args[0], order="C"), node.shape, order="C")


def _rebuilt(node: Any, args: list[Any]) -> Any:
    return node if all(map(is_, args, node.args)) else node.copy(args)


class Reading(NamedTuple):
    """A constraint or an objective as rows, with further ones for atoms such as abs and max."""

    own: list[Linear]
    sides: tuple[float, float]
    further: list[tuple[Linear, float, float]]
    unread: str = ""


def read_all(parts: Sequence[Any]) -> list[Reading]:
    """Compile, at one go, the constraints and objectives that are new or have changed."""
    stale = [part for part in parts if not _is_current(part)]
    reduced = [_reduced(part) for part in stale]
    compiled = iter(_compiled([e for r in reduced if not isinstance(r, str) for e, _ in r]))
    for part, pieces in zip(stale, reduced, strict=True):
        if isinstance(pieces, str):
            _remember(part, Reading([], (0.0, 0.0), [], pieces))
            continue
        *others, own = [([next(compiled) for _ in range(e.size)], sides) for e, sides in pieces]
        _remember(part, Reading(*own, [(row, *sides) for rows, sides in others for row in rows]))
    return [part._eml_read[1] for part in parts]


def fill_in_bounds(domains: dict[int, Floats], constraints: Sequence[Any]) -> None:
    """Replace infinite bounds, by a leaf's id, with those that constraints such as x <= 1 state.

    Reading the whole list would find them too, but at a cost that grows with each embedding.
    """
    open_ = {key: np.isinf(ends) for key, ends in domains.items() if np.isinf(ends).any()}
    stating = [
        each
        for each in (constraints if open_ else ())
        if isinstance(each, cp.Constraint)
        and len(leaves := each.variables()) == 1
        and id(leaves[0]) in open_
        and not each.parameters()
    ]
    for own, sides, *_ in read_all(stating):
        for handles, coefficients, constant in own:
            if len(handles) == 1 and (key := id(handles[0].leaf)) in open_:
                j, ends = handles[0].index, sorted((s - constant) / coefficients[0] for s in sides)
                for side in np.flatnonzero(open_[key][j]):
                    domains[key][j, side] = (max, min)[side](domains[key][j, side], ends[side])


def _reduced(part: Any) -> list[tuple[Any, tuple[float, float]]] | str:
    """Affine expressions with their limits, the part's own last; or why there are none."""
    is_row = isinstance(part, cp.Constraint)
    nonlinear = "nonlinear constraints" if is_row else "a nonlinear objective"
    if is_row and type(part) not in _SIDES:
        return f"{type(part).__name__} constraints"
    if any(parameter.value is None for parameter in part.parameters()):
        return "a Parameter with no value"
    plain = _evaluated(part, {}) if part.parameters() else part
    if not plain.is_dcp() or any(arg.is_complex() for arg in plain.args):
        return nonlinear
    own, further = plain.expr, []
    if not own.is_affine() or cp.cumsum in own.atoms():
        own, further = Dcp2Cone().canonicalize_tree(own, False)
    if any(type(each) not in _SIDES for each in further):
        return nonlinear
    users = set(map(id, plain.variables()))
    for added in (x for each in (own, *further) for x in each.variables() if id(x) not in users):
        added.save_value(np.zeros(added.shape))  # the user's own call gives it none
    pieces = [(each.expr, _SIDES[type(each)]) for each in further]
    return [*pieces, (own, _SIDES.get(type(part), (0.0, 0.0)))]


def _compiled(expressions: list[Any]) -> list[Linear]:
    """The terms of all entries of some affine expressions that hold no Parameters."""
    if not (count := sum(expression.size for expression in expressions)):
        return []
    leaves: list[Any] = []
    numbers: dict[int, int] = {}

    def tree(node: Any) -> Any:
        """As `canonical_form`, whose cache would spoil a later copy of the user's objects."""
        if isinstance(node, cp.Variable):
            if numbers.setdefault(id(node), len(leaves)) == len(leaves):
                leaves.append(node)
            return create_var(node.shape, numbers[id(node)])
        if node.is_constant():
            return cp.Constant(node.value).canonicalize()[0]
        return node.graph_implementation(list(map(tree, node.args)), node.shape, node.get_data())[0]

    trees = list(map(tree, expressions))
    *starts, width = np.cumsum([0, *(leaf.size for leaf in leaves)]).tolist()
    firsts = dict(enumerate(starts))
    constant = {CONSTANT_ID: 1}, {CONSTANT_ID: 0}
    terms = get_problem_matrix(trees, width, firsts, *constant, count, "COO").tocoo()
    column, row = np.divmod(terms.row, count)
    offsets = np.bincount(row[column == width], terms.data[column == width], count)
    used = (column < width) & (terms.data != 0)
    matrix = sparse.csr_array((terms.data[used], (row[used], column[used])), (count, width))
    every = elements(leaves[0]) if len(leaves) == 1 else np.hstack([[], *map(elements, leaves)])
    handles, coefficients = every[matrix.indices].tolist(), matrix.data.tolist()
    return [
        Linear(handles[first:last], coefficients[first:last], offset)
        for first, last, offset in zip(
            matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), offsets.tolist(), strict=True
        )
    ]


def _settings(part: Any) -> Iterator[Any]:
    for parameter in part.parameters():
        yield None if parameter.value is None else flat(parameter, parameter.value).tobytes()


def _is_current(part: Any) -> bool:
    """Whether what is remembered of it was read at the Parameters' present values."""
    return "_eml_read" in vars(part) and part._eml_read[0] == list(_settings(part))


def _remember(part: Any, found: Any) -> None:
    part._eml_read = list(_settings(part)), found


def _remembered(part: Any, read: Callable[[Any], Any]) -> Any:
    if not _is_current(part):
        _remember(part, read(part))
    return part._eml_read[1]
