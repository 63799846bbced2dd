"""z = u·v for two bounded values, in rows of logarithmic size.

One factor is written in binary, u = l + s·(Σ 2ᵏ bₖ + r), and each digit times v is exact. So is the
whole, if u moves in whole steps: then r = 0. Otherwise r lies in [0, 1], and McCormick's rows keep
r·v within a quarter of the range of v. Each further digit halves that error.
"""

from collections.abc import Callable

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.cases import Cases, distributed, in_one_column
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, PrecisionError, UnboundedError
from eml.encoders.signal import ColumnSignal, Site, grid_steps, held, in_steps, power_below
from eml.predictors.arrays import Bools, Floats, Ints, spans

Factors = tuple[Interval, Interval]
ProductEncoder = Callable[[Builder, ColumnSignal, ColumnSignal, Factors, Site], ColumnSignal]

_MOST_DIGITS = 20  # a MILP solver's tolerances hide any more
_EXACT_DIGITS = 14  # of a whole number that is worth spelling out, whatever the tolerance


def product_error(left: ColumnSignal, right: ColumnSignal, factors: Factors) -> Floats:
    """The error that a product takes over from its factors. An exact one may be unbounded."""
    a, b = (
        np.where(s.error > 0, f.magnitude, 0) for s, f in zip((right, left), factors, strict=True)
    )
    return a * right.error + b * left.error + left.error * right.error


def by_digits(
    builder: Builder, left: ColumnSignal, right: ColumnSignal, factors: Factors, site: Site
) -> ColumnSignal:
    _refuse_unbounded(factors)
    size = len(site.allowed)
    both = ColumnSignal.exact(Forms.constant(np.zeros(2 * size)))
    both = both.replaced(np.arange(size), left).replaced(size + np.arange(size), right)
    span = Interval(*np.concatenate(factors, axis=1))
    # Spell out the factor with fewer steps, or else the one that is nearer to being a variable.
    count, terms = _step_counts(builder, both.forms).reshape(2, -1), both.forms.term_counts()
    first = np.where(count[0] == count[1], terms[:size] < terms[size:], count[0] < count[1])
    spelt, other = np.arange(size) + size * ~first, np.arange(size) + size * first
    u, v, factors = both[spelt], both[other], (span.at(spelt), span.at(other))

    if builder.abilities.integer_only:
        u = in_one_column(builder, u, factors[0], site.allowed / (4 * factors[1].magnitude))
    reach, width = factors[0].widened(u.error), factors[1].widened(v.error).width
    sums, step = _in_binary(builder, u.forms, reach, 3 * site.allowed / width)
    cases = Cases.of_binaries(np.unique(sums.column))
    product = by_cases(builder, ColumnSignal(sums, u.error), v, factors, site, cases)
    return ColumnSignal(product.forms, product.error + step * width / 4)


def by_cases(
    builder: Builder,
    sums: ColumnSignal,
    value: ColumnSignal,
    factors: Factors,
    site: Site,
    cases: Cases,
) -> ColumnSignal:
    """The product, where the first factor is a sum of the cases' columns."""
    _refuse_unbounded(factors)
    span, allowed = factors[1], site.allowed / (4 * factors[0].magnitude)
    if not (builder.abilities.is_milp or builder.abilities.integer_only):
        span = _in_short_numbers(span)
    exact = distributed(builder, sums.forms, cases, value, span, allowed)
    product = ColumnSignal(exact.forms, product_error(sums, exact, factors))
    return held(builder, "product", product, site.after.widened(site.allowed), site.allowed / 10)


def is_whole(builder: Builder, forms: Forms) -> Bools:
    """Which values move in so few whole steps that their products are exact."""
    return np.isfinite(_step_counts(builder, forms))


def _refuse_unbounded(factors: Factors) -> None:
    if not np.isfinite(factors).all():
        raise UnboundedError("a product needs finite bounds")


def _step_counts(builder: Builder, forms: Forms) -> Floats:
    step = grid_steps(builder, forms)
    count = np.where(step > 0, builder.range_of(in_steps(forms, step)).width, np.inf)
    return np.where(count < 2**_EXACT_DIGITS, count, np.inf)


def _in_short_numbers(span: Interval) -> Interval:
    """Exact arithmetic is far faster on them, and must not lose an end to rounding."""
    grid, span = power_below(span.width) / 64, span.rounded_outward(span.magnitude)
    return Interval(np.floor(span.lower / grid) * grid, np.ceil(span.upper / grid) * grid)


def _in_binary(
    builder: Builder, values: Forms, span: Interval, coarsest: Floats
) -> tuple[Forms, Floats]:
    """The values as sums of digits, and the size of each one's fractional digit, or 0."""
    # A decision that stands in several products is spelt out once.
    probe = np.random.default_rng(0).random(builder.n_columns)
    keys = np.column_stack([values.at(probe), values.offset, *span])
    _, first, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    values, span, finest = values[first], span.at(first), np.full(len(first), np.inf)
    np.minimum.at(finest, place, coarsest)

    whole = is_whole(builder, values) | builder.abilities.integer_only
    grid = grid_steps(builder, values) * whole
    counted = builder.range_of(in_steps(values, grid))
    if not builder.abilities.is_milp:
        span = _in_short_numbers(span)
    count = np.where(whole, counted.width + 1, span.width / finest)
    n_bits = np.ceil(np.log2(np.maximum(count, 1))).astype(np.int64)
    if (n_bits[~whole] > _MOST_DIGITS).any():
        raise PrecisionError(
            f"Following the model's products this closely takes over {_MOST_DIGITS} binary "
            "digits. Raise `tolerance`, or narrow the inputs' bounds."
        )
    step = np.where(whole, grid, span.width / 2.0**n_bits)
    origin = np.where(whole, values.offset + grid * counted.lower * whole, span.lower)
    # Whole numbers are counted in steps; others in their own units, to keep the numbers short.
    excess = in_steps(values, grid) - np.where(whole, counted.lower, span.lower)
    digits = _digits(builder, excess, np.where(whole, 1.0, step), n_bits, ~whole)
    return (digits * step + origin)[place], np.where(whole, 0.0, step)[place]


def _digits(builder: Builder, excess: Forms, step: Floats, n_bits: Ints, fraction: Bools) -> Forms:
    """Columns whose sum, in binary, is excess / step."""
    size, parted = len(step), np.flatnonzero(fraction)
    owner, power = np.repeat(np.arange(size), n_bits), 2.0 ** spans(0 * n_bits, n_bits)

    def steps(at: Floats) -> Floats:
        return np.clip(np.floor(excess.at(at) / step + 0.5 * ~fraction), 0, 2.0**n_bits - 1)

    def rest(at: Floats) -> Floats:
        return (excess.at(at) / step - steps(at))[parted]

    bits = builder.shares("digit", len(owner), lambda at: steps(at)[owner] // power % 2)
    total = (Forms.of(bits) * power).summed(owner, size)
    total += Forms.of(builder.shares("fraction", len(parted), rest, False)).summed(parted, size)
    scale = np.where(fraction, 16 / power_below(step * 2.0**n_bits), 1.0)
    builder.rows("digits", (excess - total * step) * scale, 0, 0)
    return total
