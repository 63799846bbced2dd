"""The network search against enumeration, an independent MILP, and known optima."""

import _thread
import itertools
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp, minimize

from eml.anytime import Budget, frontier
from eml.predictors import Activation, Affine, Box, Curve, Impute, OneHot, Softmax, evaluate
from eml.search.networks import climber, diver, levels, search, search_network, styles
from eml.search.query import Query

SMOOTH = Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    diver.KERNELS.wait()


@pytest.fixture(params=["ascent", "no ascent"])
def _both_ways(request, monkeypatch):
    """Ascent often finds the optimum by itself, which would hide a bound that is too low."""
    if request.param == "no ascent":
        monkeypatch.setattr(climber.Climber, "climb_if_due", lambda *_: None)


def network(rng, inputs, widths, curves=(Curve.RELU,)):
    stages = []
    for before, after in itertools.pairwise([inputs, *widths, 1]):
        weights = rng.normal(0, 1.5 / np.sqrt(before), (after, before))
        stages += [
            Affine(weights, rng.normal(0, 0.3, after)),
            Activation(rng.choice(curves, after)),
        ]
    return stages[:-1]


def query(lower, upper, integer=False, rows=(), sides=((), ()), allowed=None, **options):
    lower, upper = np.array(lower, float), np.array(upper, float)
    box = Box(lower, upper, np.broadcast_to(integer, lower.shape))
    rows = np.reshape(rows, (-1, len(lower))).astype(float)
    return Query(box, rows, *np.array(sides, float), allowed or {}, **options)


def cube(inputs, **options):
    return query([-1] * inputs, [1] * inputs, **options)


def by_milp(stages, asked):
    """The maximum by a textbook big-M model, which shares nothing with the search."""
    box = asked.box
    size = len(box.lower) + 2 * sum(s.n_inputs for s in stages if isinstance(s, Activation))
    unit, used = np.eye(size), len(box.lower)
    lower, upper, whole = np.zeros(size), np.zeros(size), np.zeros(size)
    lower[:used], upper[:used], whole[:used] = box.lower, box.upper, box.integer
    forms, shift = unit[:used], np.zeros(used)
    rows = list(zip(asked.rows @ forms, asked.row_lower, asked.row_upper, strict=True))
    for stage in stages:
        if isinstance(stage, Affine):
            forms, shift = stage.weights @ forms, stage.weights @ shift + stage.bias
            continue
        for j in np.flatnonzero(stage.curves):
            big = np.abs(forms[j]) @ np.maximum(-lower, upper) + abs(shift[j])
            y, on = unit[used], unit[used + 1]
            upper[used], upper[used + 1], whole[used + 1] = big, 1, 1
            rows += [(y - forms[j], shift[j], np.inf), (y - big * on, -np.inf, 0)]
            rows += [(y - forms[j] + big * on, -np.inf, shift[j] + big)]
            forms[j], shift[j], used = y, 0, used + 2
    constraint = LinearConstraint(*map(np.array, zip(*rows, strict=True)))
    found = milp(
        -forms[0],
        constraints=constraint,
        bounds=Bounds(lower, upper),
        integrality=whole,
        options={"mip_rel_gap": 1e-8, "presolve": False},
    )
    return -np.inf if found.x is None else shift[0] - found.fun


def by_enumeration(stages, asked):
    ranges = zip(asked.box.lower, asked.box.upper, strict=True)
    values = [
        asked.allowed.get(j, np.arange(low, high + 1)) for j, (low, high) in enumerate(ranges)
    ]
    points = np.array(list(itertools.product(*values)))
    sums = points @ asked.rows.T
    points = points[((asked.row_lower <= sums) & (sums <= asked.row_upper)).all(axis=1)]
    return evaluate(stages, points).max(initial=-np.inf)


def check(stages, asked, maximum, slack=1e-12):
    """The search proves this maximum, at a feasible point whose prediction is its value."""
    result = search_network(stages, asked)
    if maximum == -np.inf:
        assert (result.status, result.x) == ("infeasible", None)
        return result
    x, box = result.x, asked.box
    assert result.status == "optimal"
    assert result.value == pytest.approx(evaluate(stages, x[None])[0, 0], rel=1e-12, abs=1e-12)
    assert result.value - slack <= maximum <= result.bound + slack
    assert result.bound - result.value <= asked.tolerance(result.value) + slack
    assert ((box.lower <= x) & (x <= box.upper) & (~box.integer | (x % 1 == 0))).all()
    assert all(x[j] in values for j, values in asked.allowed.items())
    assert (asked.row_lower - 1e-9 <= asked.rows @ x).all()
    assert (asked.rows @ x <= asked.row_upper + 1e-9).all()
    return result


def random_sides(rng, inputs):
    """Up to two inequalities and an equation, in whole numbers."""
    rows, limits = rng.integers(-2, 3, (3, inputs)), rng.integers(-2, 3, 3)
    sides = np.array([[-np.inf, limits[1], limits[2]], [limits[0], np.inf, limits[2]]])
    kept = rng.random(3) < 0.5
    return {"rows": rows[kept], "sides": sides[:, kept]}


def mixed_case(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.choice([1, 2, 3, 5, 9, 14])
    curves = (Curve.RELU,) * 4 + (Curve.IDENTITY,)
    stages = network(rng, inputs, rng.integers(2, 8, rng.integers(1, 4)), curves)
    integer = rng.random(inputs) < rng.choice([0, 0.5])
    box = -rng.integers(0, 3, inputs), rng.integers(0, 3, inputs)
    return stages, query(*box, integer, **random_sides(rng, inputs), threads=1 + seed % 2)


def discrete_case(seed):
    rng = np.random.default_rng(seed)
    curves = [(Curve.RELU,), (Curve.TANH,), (Curve.RELU, Curve.IDENTITY, *SMOOTH)][seed % 3]
    # Input 3 is a category that also counts as a number; input 4 takes values that match nothing.
    one_hot = OneHot(5, [0, 1, 2, 3, 3, 3, 3, 4, 4], [*[np.nan] * 4, 0, 1, 2, -1, 2])
    stages = [Impute(np.zeros(5)), one_hot, *network(rng, 9, [10, 6], curves)]
    allowed = {2: np.array([-0.75, 0.125, 0.5, 1.0])}
    integer = np.arange(5) != 2
    box = [-2, -1, -1, 0, -3], [2, 3, 1, 2, 4]
    return stages, query(*box, integer, **random_sides(rng, 5), allowed=allowed)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_a_milp(seed):
    stages, asked = mixed_case(seed)
    check(stages, asked, by_milp(stages, asked), slack=1e-5)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_enumeration(seed):
    stages, asked = discrete_case(seed)
    check(stages, asked, by_enumeration(stages, asked))


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize(("inputs", "widths"), [(3, [40] * 4), (10, [20] * 3), (14, [30, 30])])
def test_larger_networks_agree_with_enumeration(inputs, widths):
    stages = network(np.random.default_rng(inputs), inputs, widths)
    reach = 12 if inputs == 3 else 1
    asked = query([1 - reach] * inputs, [reach] * inputs, integer=True, threads=2)
    check(stages, asked, by_enumeration(stages, asked))


def test_two_tanh_neurons():
    stages = [
        Affine([[1, 1], [1, -1]], [0, 0]),
        Activation.of(Curve.TANH, 2),
        Affine([[1, 1]], [0]),
    ]
    result = check(stages, cube(2), 2 * np.tanh(1))
    assert result.bound == pytest.approx(1.523, abs=1e-3)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("on_a_plane", [False, True])
@pytest.mark.parametrize("curve", SMOOTH)
def test_smooth_networks_agree_with_a_polished_grid(curve, on_a_plane):
    stages = network(np.random.default_rng(curve), 3 if on_a_plane else 2, [8, 8], [curve])

    def height(x):  # on the plane, the third input is the mean of the others
        x = np.atleast_2d(x)
        return evaluate(stages, np.c_[x, x.mean(axis=1)] if on_a_plane else x)[:, 0]

    grid = np.array(list(itertools.product(np.linspace(-1, 1, 81), repeat=2)))
    peak = minimize(lambda x: -height(x)[0], grid[height(grid).argmax()], bounds=[(-1, 1)] * 2)
    asked = cube(3, rows=[1, 1, -2], sides=[[0], [0]]) if on_a_plane else cube(2)
    check(stages, asked, -peak.fun, slack=1e-7)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("inputs", [3, 9])
@pytest.mark.parametrize("gain", [1e-6, 1.0, 1e9])
def test_units_do_not_matter(inputs, gain):
    first, *rest = network(np.random.default_rng(1), inputs, [8, 6])
    maximum = by_milp([first, *rest], cube(inputs))
    radius = np.resize([1e-6, 1e9, 1e3], inputs)
    centre = np.resize([2e-6, 0, 1e9], inputs)
    scaled = Affine(np.diag(1 / radius), -centre / radius).then(first)
    asked = query(centre - radius, centre + radius, np.resize([0, 1, 0], inputs), absolute_gap=0)
    result = search_network([scaled, *rest, Affine([[gain]], [0])], asked)
    assert result.status == "optimal"
    assert result.value / gain == pytest.approx(maximum, rel=1.1e-4)
    assert maximum - 1e-6 <= result.bound / gain <= maximum + 2e-4 * abs(maximum)


@pytest.mark.parametrize("inputs", [2, 9])
def test_a_maximum_of_zero_on_a_plateau_is_proven_with_no_gap(inputs):
    stages = network(np.random.default_rng(2), inputs, [10, 10])
    level = np.median(evaluate(stages, cube(inputs).box.sample(50, np.random.default_rng(0))))
    stages += [Affine([[1e9]], [-1e9 * level]), Activation.of(Curve.RELU, 1), Affine([[-1]], [0])]
    check(stages, cube(inputs, relative_gap=0, absolute_gap=0), 0.0, slack=1e-2)


def test_a_target_ends_the_search_from_either_side():
    stages = network(np.random.default_rng(3), 6, [16, 16])
    full = search_network(stages, cube(6))
    reached = search_network(stages, cube(6, target=full.value - 0.1))
    assert full.value - 0.1 <= reached.value <= full.bound
    assert reached.bound >= full.value
    missed = search_network(stages, cube(6, target=full.bound + 0.1))
    assert full.value <= missed.bound < full.bound + 0.1


@pytest.mark.parametrize("seconds", [-1, 0.002, 0.02, 0.1])
def test_the_bound_holds_at_any_deadline(seconds):
    stages = network(np.random.default_rng(4), 14, [40, 40, 40])
    asked = query([0] * 14, [1] * 14, integer=True, threads=2)
    maximum = by_enumeration(stages, asked)
    result = search_network(stages, replace(asked, deadline=time.monotonic() + seconds))
    assert result.value - 1e-12 <= maximum <= result.bound < np.inf


@pytest.mark.usefixtures("_both_ways")
def test_little_memory_changes_nothing(monkeypatch):
    monkeypatch.setattr(search, "DEEPEST", 2)
    monkeypatch.setattr(frontier, "MEMORY", 4000)
    stages = network(np.random.default_rng(5), 10, [16, 16])
    asked = query([0] * 10, [1] * 10, integer=True, threads=2)
    check(stages, asked, by_enumeration(stages, asked))


@pytest.mark.parametrize("case", [mixed_case, discrete_case])
def test_interpreted_kernels_agree_with_compiled_ones(case, monkeypatch):
    stages, asked = case(2)
    maximum = search_network(stages, replace(asked, relative_gap=0)).value
    monkeypatch.setattr(diver.KERNELS, "pick", lambda *_: diver.KERNELS.interpreted)
    assert check(stages, asked, maximum, slack=1e-8).nodes > 0


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("style", [styles.BY_INPUTS, styles.BY_NEURONS])
def test_either_favourite_survives_a_trial(style, monkeypatch):
    monkeypatch.setattr(styles, "favourite", lambda _: style)
    monkeypatch.setattr(styles, "needs_trial", lambda _: True)
    monkeypatch.setattr(search, "TRIAL_AFTER", 1)
    stages = network(np.random.default_rng(8), 7, [24, 24])
    asked = query([-2] * 7, [1] * 7, integer=True)
    check(stages, asked, by_enumeration(stages, asked))


@pytest.mark.usefixtures("_both_ways")
def test_levels_lose_no_point(monkeypatch):
    monkeypatch.setattr(levels, "PROOF_SHARE", 0)
    monkeypatch.setattr(search, "LONGEST_DIVE", 1e5)
    stages = network(np.random.default_rng(9), 10, [20, 20])
    asked = query([0] * 10, [1] * 10, integer=True, threads=2, deadline=time.monotonic() + 600)
    check(stages, asked, by_enumeration(stages, asked))


def test_rounding_in_loose_bounds_does_not_pass_for_a_proof():
    """Thirty layers blow the first bounds up so far that their rounding exceeds the output."""
    stages = network(np.random.default_rng(10), 1, [12] * 30)
    stages += [Activation.of(Curve.TANH, 1), Affine([[1]], [0])]
    asked = query([-500], [500], integer=True)
    check(stages, asked, by_enumeration(stages, asked))


def test_an_interrupt_ends_every_thread():
    stages = network(np.random.default_rng(11), 40, [80, 80, 80])
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        search_network(stages, cube(40, threads=2))
    assert not any(thread.name.startswith("eml") for thread in threading.enumerate())


def test_declines_what_it_cannot_take():
    stages = network(np.random.default_rng(7), 2, [3])
    assert search_network([Softmax(2), *stages], cube(2)) is None
    assert search_network([Activation.of(Curve.LOG, 2), *stages], cube(2)) is None
    assert search_network([OneHot(2, [0, 1], [0, 1]), *stages], cube(2)) is None
    assert search_network(stages, query([0, 0], [1, np.inf])) is None


def test_stopping_the_callers_budget_ends_the_search_with_its_best():
    stages, budget = network(np.random.default_rng(11), 40, [80, 80, 80]), Budget()
    threading.Timer(0.1, budget.stop).start()
    result = search_network(stages, cube(40, threads=2, within=budget))
    assert result.status != "optimal"
    assert result.value < result.bound < np.inf
