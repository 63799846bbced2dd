"""Users' own encodings and hosts, and that the public contract tells right from wrong."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

import eml
from eml.hosts.mathopt import MathOptHost
from eml.plugins import LinearHost
from eml.testing import ContractError, HighsDriver, check_encoding, check_host, check_reader
from eml.testing.contract import check_optimum, check_pinned
from eml.testing.models import model
from tests.embedding.solvers import DRIVERS, MathOpt
from tests.embedding.test_products import SALES, SOLD


@pytest.fixture
def register():
    yield lambda **formulations: eml.register_encoding("my own!", **formulations)
    eml.register_encoding("my own!")


def big_m(milp, a, y, reach=1.0, integer=True, slack=0.0):
    on = milp.variables(np.zeros(len(a)), 1, integer, start=lambda value: value(a) > 0)
    milp.add(y >= a - slack, y <= a - reach * a.lower * (1 - on), y <= reach * a.upper * on)


def by_halves(milp, a, y):
    """A partition formulation, with each neuron's terms in two groups."""
    terms, neuron = a.terms()
    parts = terms.sum(by=2 * neuron + np.arange(len(terms)) % 2, groups=2 * len(a))
    owner, on = np.arange(len(parts)) // 2, milp.binaries(len(a))
    share = milp.variables(np.minimum(parts.lower, 0), np.maximum(parts.upper, 0))
    milp.add(share >= parts.lower * on[owner], share <= parts.upper * on[owner])
    off = 1 - on[owner]
    milp.add(parts - share >= parts.lower * off, parts - share <= parts.upper * off)
    pairs = np.repeat(np.eye(len(a)), 2, axis=1)
    milp.add(y == pairs @ share + a.constant * on, y >= a)


def on_inputs(milp, conditions, weight, margin=0.0):
    milp.make_integer(weight)
    excess = conditions.excess
    milp.add(excess + margin <= (excess.upper + margin) * (1 - weight[conditions.leaf]))


def left_only(milp, conditions, weight):
    left = ~conditions.right
    milp.add(weight[conditions.leaf[left]] <= conditions.holds[left])


WRONG = {
    "a relaxed switch": ("loose", {"relu": lambda *parts: big_m(*parts, integer=False)}),
    "a little slack": ("loose", {"relu": lambda *parts: big_m(*parts, slack=1e-3)}),
    "no rows": ("loose", {"relu": lambda milp, a, y: None}),
    "a small big-M": ("tight", {"relu": lambda *parts: big_m(*parts, reach=0.98)}),
    "half the conditions": ("loose", {"trees": left_only}),
    "a wide margin": ("tight", {"trees": lambda *parts: on_inputs(*parts, margin=1e-3)}),
    "overlapping sides": ("loose", {"trees": lambda *parts: on_inputs(*parts, margin=-1e-3)}),
}


@pytest.mark.parametrize("fault", WRONG)
def test_the_contract_catches(fault, register):
    register(**WRONG[fault][1])
    with pytest.raises(ContractError, match=f"Too {WRONG[fault][0]}.*seed"):
        check_encoding("my own!")


def test_the_contract_passes_a_partition_formulation(register):
    register(relu=by_halves)
    check_encoding("my own!", seeds=1)


@pytest.mark.parametrize("host", ["pyomo", "scip", "gurobi", "cvxpy", "pulp"])
def test_an_encoding_runs_on_other_hosts(host, register):
    register(relu=big_m, trees=on_inputs)
    for kind in "relu", "trees":
        embedding = check_optimum(DRIVERS[host](), model(kind, 1), "max", encoding="my own!")
        assert "my own!" in embedding.summary().encoding


@pytest.mark.parametrize("seed", [3, 21, 24, 33])
def test_rows_on_the_inputs_keep_a_pushed_price_on_its_side_of_a_split(seed, register):
    register(trees=on_inputs)
    trees = GradientBoostingRegressor(n_estimators=4, learning_rate=0.5, subsample=0.5)
    trees.set_params(random_state=seed).fit(SALES, SOLD + 80 * np.sin(3 * SALES.ads))
    driver = HighsDriver()
    price = driver.variables([5] * 3, [25] * 3)
    rows = {"price": price, "ads": [0.0, 1.5, 4.0]}
    embedding = eml.embed(driver.model, trees, rows, encoding="my own!")
    driver.optimise(embedding.outputs.sum() + 30 * sum(price), "max")
    assert embedding.check().ok


def test_starts_make_a_warm_start_feasible(register):
    register(relu=big_m)
    driver, network = HighsDriver(), model("relu", 2)
    embedding = eml.embed(
        driver.model, network, driver.variables([-2] * 3, [2] * 3), "value", "my own!"
    )
    embedding.warm_start([1, -1, 0.5])
    start = driver.model.getSolution().col_value
    driver.model.changeColsBounds(len(start), np.arange(len(start)), start, start)
    truth = network.predict([[1, -1, 0.5]])[0]
    assert driver.optimise(embedding.outputs[0], "max") == pytest.approx(truth)


@pytest.mark.parametrize(
    ("message", "relu"),
    [
        ("as two", lambda milp, a, y: milp.add(a <= y <= a.upper)),
        ("not linear", lambda milp, a, y: milp.add(a * y >= 0)),
        ("do not match", lambda milp, a, y: milp.add(y >= milp.binaries(len(a) + 1))),
        ("takes comparisons", lambda milp, a, y: milp.add(y - a)),
        ("NaN or infinite", lambda milp, a, y: milp.add(y <= np.inf * a)),
        ("own variables", lambda milp, a, y: milp.make_integer(a)),
    ],
)
def test_a_slip_is_named_and_leaves_the_host_alone(message, relu, register):
    register(relu=relu)
    driver = HighsDriver()
    with pytest.raises(eml.EmlError, match=message), np.errstate(invalid="ignore"):
        check_pinned(driver, model("relu", 0), [[0, 0, 0]], encoding="my own!")
    assert (driver.model.getNumCol(), driver.model.getNumRow()) == (3, 0)


def test_registration_is_checked(register):
    with pytest.raises(eml.EmlError, match="not one of eml's own"):
        eml.register_encoding("bigm", relu=big_m)
    with pytest.raises(eml.EmlError, match="Register it first"):
        check_encoding("my own!")
    with pytest.raises(eml.EmlError, match=r"lacks these methods.*objective"):
        eml.register_host(dict, type("Empty", (LinearHost,), {}))
    register(relu=big_m)
    with pytest.raises(eml.EmlError, match="CP-SAT cannot take"):
        check_encoding("my own!", DRIVERS["cpsat"])


class NoIntegers(MathOptHost):
    def add_variables(self, names, domains):
        return super().add_variables(names, [(lower, upper, False) for lower, upper, _ in domains])


class NoRows(MathOptHost):
    def rows(self, skipped):
        return []


@pytest.mark.parametrize("faulty", [NoIntegers, NoRows])
def test_the_contract_catches_a_faulty_host(faulty):
    kind = type(MathOpt().model)
    eml.register_host(kind, faulty)
    try:
        with pytest.raises(ContractError, match="Too loose"):
            check_host(MathOpt)
    finally:
        eml.register_host(kind, None)


def test_the_contract_catches_a_misread_model():
    forest = model("trees", 0)
    check_reader(forest, forest.predict, [-2] * 3, [2] * 3, points=2)
    with pytest.raises(ContractError, match="was read to predict"):
        check_reader(forest, lambda X: forest.predict(X + 0.05), [-2] * 3, [2] * 3)
