"""Compare a predictor with the model that it was read from, and refuse it if they differ."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import (
    Activation,
    Affine,
    Curve,
    Predictor,
    Softmax,
    Stage,
    Trees,
    evaluate,
)
from eml.predictors.arrays import Bools, Floats, weighted_sums
from eml.predictors.features import label_codes
from eml.predictors.predictor import Table
from eml.readers.layering import copied_inputs
from eml.readers.probes import Scales, probe_sets

# For a table: each step's name, a predictor of its outputs, and the source's own outputs there.
Checkpoints = Callable[[Table], Iterable[tuple[str, Predictor, Any]]]
_SLACK = 128  # rounding steps that one value may be off by
_SHAKES = 12
_SHAKEN_AT_ONCE = 256  # rows; it bounds memory, and a real mismatch shows in the first few
_DOUBLE_NOISE = 1e-12  # float64 sources may order long sums, or invert, otherwise than eml does


@contextmanager
def silence() -> Iterator[None]:
    """Sources warn about column names and overflow, which says nothing to the user here."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.resetwarnings()  # scikit-learn sets every filter anew for each tree of a forest
        warnings.simplefilter("ignore")
        yield


def proven(
    predictor: Predictor,
    name: str,
    scales: Scales | None = None,
    checkpoints: Checkpoints | None = None,
) -> Predictor:
    """The predictor, once it has agreed with its source on probe points."""
    with silence():
        sample = _sample(predictor, name, scales)
        if sample is None:
            return predictor
        table, x, ours, theirs = sample
        noise = max(predictor.precision, _DOUBLE_NOISE)
        if not _agree(predictor.stages_for("value"), x, ours, theirs, noise):
            culprit = _first_to_differ(checkpoints(table) if checkpoints else (), table, noise)
            raise _mismatch(culprit or name, "value", ours, theirs)
        if predictor.classifier is not None:
            _prove_classes(predictor, name, table, theirs, noise)
    return predictor


def _sample(
    predictor: Predictor, name: str, scales: Scales | None
) -> tuple[Table, Floats, Floats, Floats] | None:
    """Rows that the source accepts, their encoding, and both predictions."""
    assert predictor.original is not None
    failure: Exception | None = None
    for table, known in _tables(predictor, scales):
        try:
            x = predictor.encode(table) if _needs_encoding(predictor) else table
            ours = evaluate(predictor.stages, x if known is None else x[len(known) :])
            ours = ours if known is None else np.vstack([known, ours])
            rows = np.flatnonzero((np.abs(ours) < 1e30).all(axis=1))
            if len(rows):
                return table[rows], x[rows], ours[rows], predictor.original(table[rows], "value")
        except Exception as error:  # a source may raise anything at values that it does not take
            failure = error
    if predictor.prelude is not None:
        return None  # no trial value suits the prelude; `check` compares at the solution
    if isinstance(failure, EmlError):
        raise failure
    cause = f"{type(failure).__name__}: {failure}" if failure else "no finite prediction"
    raise EmlError(
        f"{name} could not predict for trial inputs ({cause}). Check that it is trained and works."
    ) from failure


def _needs_encoding(predictor: Predictor) -> bool:
    return predictor.prelude is not None or any(f.labels is not None for f in predictor.features)


def _tables(predictor: Predictor, scales: Scales | None) -> Iterator[tuple[Table, Floats | None]]:
    """Probe tables with any known values, from the most searching to the most acceptable."""

    def accepts(x: Floats) -> bool:
        assert predictor.original is not None
        try:
            predictor.original(predictor.decode(x), "value")
        except Exception:  # a source may raise anything at values that it does not take
            return False
        return True

    for x, known in probe_sets(predictor, scales, accepts):
        yield predictor.decode(x), known
    if predictor.prelude is not None:
        table = predictor.decode(x).astype(object)
        table[:, list(predictor.prelude.columns)] = "text"
        yield table, None


def _agree(stages: Sequence[Stage], x: Floats, ours: Floats, theirs: Floats, noise: float) -> bool:
    if ours.shape != theirs.shape:
        return False
    error = np.abs(ours - theirs)
    allowed = _SLACK * noise * (np.abs(ours) + np.abs(ours).min(axis=0))
    doubtful = np.flatnonzero(~(error <= allowed).all(axis=1))
    for start in range(0, len(doubtful), _SHAKEN_AT_ONCE):
        rows = doubtful[start : start + _SHAKEN_AT_ONCE]
        shaken = _shaken(stages, x[rows], _SLACK * noise)
        swing = np.nan_to_num(np.abs(shaken - ours[rows]), nan=np.inf).max(axis=0)
        if not ((error[rows] <= allowed[rows] + 2 * swing) | np.isinf(swing)).all():
            return False
    return True


def _shaken(stages: Sequence[Stage], x: Floats, noise: float) -> Floats:
    """The stages' value several times over, with random errors of the size of rounding."""
    rng, rows = np.random.default_rng(0), len(x)
    for stage in stages:  # the first runs once, as its input is the same each time
        size, y = np.nan_to_num(_rounded_size(stage, x)), stage(x)
        size, y = (np.broadcast_to(a, y.shape).reshape(-1, rows, y.shape[1]) for a in (size, y))
        x = (y + noise * size * rng.uniform(-1, 1, (_SHAKES, *y.shape[1:]))).reshape(-1, y.shape[2])
    return x.reshape(-1, rows, x.shape[1])


def _rounded_size(stage: Stage, x: Floats) -> Any:
    """The size of the numbers that a stage rounds on the way to each output. Copies are exact."""
    if isinstance(stage, Affine):
        size = np.sqrt(weighted_sums(x**2, stage.matrix**2) + stage.bias**2)
        return size * (copied_inputs(stage) < 0)
    if isinstance(stage, Trees):
        size = np.abs(stage.value[leaves := stage.leaves_of(x)]).sum(axis=1) + np.abs(stage.base)
        if stage.slopes is not None and (stage.slopes[stage.roots] == 0).all():  # else it copies
            size += np.abs(np.nan_to_num(stage.slopes[leaves].sum(axis=1) * x[:, None])).sum(axis=2)
        return size / 8
    if isinstance(stage, Activation):
        return (stage.curves > Curve.RELU) / 8  # fast smooth curves have an absolute error
    return isinstance(stage, Softmax) / 8


def _prove_classes(
    predictor: Predictor, name: str, table: Table, value: Floats, noise: float
) -> None:
    """The source's labels and probabilities must follow from its own value."""
    classifier, original = predictor.classifier, predictor.original
    assert classifier is not None
    assert original is not None
    if classifier.probability:
        ours, theirs = evaluate(classifier.probability, value), original(table, "probability")
        defined = np.isfinite(theirs).all(axis=1)
        slack = _SLACK * noise * (1 + np.abs(value).max(axis=1, keepdims=True))
        if ours.shape != theirs.shape or (np.abs(ours - theirs) > slack)[defined].any():
            raise _mismatch(name, "probability", ours, theirs)
    scores = evaluate(classifier.scores, value)
    ours = label_codes(classifier.classes)[scores.argmax(axis=1), None]
    theirs = original(table, "label")
    if (ours != theirs)[_has_clear_winner(scores, noise)].any():
        raise _mismatch(name, "label", ours, theirs)


def _has_clear_winner(scores: Floats, noise: float) -> Bools:
    """Sources that compare probabilities see ties where those round or saturate."""
    ranked = np.sort(scores, axis=1)
    best, lead = ranked[:, -1], ranked[:, -1] - ranked[:, max(-2, -ranked.shape[1])]
    return (lead > _SLACK * noise * (1 + np.abs(best))) & (np.abs(best) < 10)


def _first_to_differ(
    checkpoints: Iterable[tuple[str, Predictor, Any]], table: Table, noise: float
) -> str | None:
    for name, partial, theirs in checkpoints:
        x = partial.encode(table)
        ours = evaluate(partial.stages, x)
        rows = np.isfinite(ours).all(axis=1)
        if rows.any() and not _agree(partial.stages, x[rows], ours[rows], theirs[rows], noise):
            return name
    return None


def _mismatch(name: str, output: str, ours: Floats, theirs: Floats) -> UnsupportedError:
    found = f"{ours.shape[1]} values a row where the model gives {theirs.shape[1]}"
    if ours.shape == theirs.shape:
        worst = np.nan_to_num(np.abs(ours - theirs), nan=np.inf).argmax()
        found = (
            f"a {output} of {ours.flat[worst]:.9g} where the model gives {theirs.flat[worst]:.9g}"
        )
    return UnsupportedError(
        f"{name} does not compute what eml reads from its parameters: eml gets {found}. "
        "Replace it with one of the standard parts in docs/models.md."
    )
