"""The planner's examples, small, with their plans checked by other means than the validator's."""

import pandas as pd
import pytest

from eml.scheduling.core.kernels.compiled import GENERAL, TABULATED
from eml.scheduling.generated import factory_minutes, generated_factory
from tests.examples.test_tables import example

SECONDS = 1.0


@pytest.fixture(autouse=True, scope="module")
def loaded_kernels():
    """Or loading them would take these short limits, on a busy machine."""
    GENERAL.wait(), TABULATED.wait()


def test_the_factory_keeps_its_routes_its_nights_and_its_cleaning():
    factory = generated_factory(orders=4, runs=250)
    result = example("factory").plan(factory, time_limit=2 * SECONDS, fit_seconds=0.5)
    plan = result.table.join(factory["jobs"].drop(columns="job"))
    assert all(m in allowed for m, allowed in zip(plan["machine"], plan["eligible"], strict=True))
    waited = plan["start"] - plan.groupby("order")["end"].shift()
    assert (waited.dropna() >= plan["lag"].fillna(0)[waited.notna()]).all()
    assert plan["starts_at"].dt.hour.between(6, 21).all()
    booth = plan[plan["machine"] == "BOOTH"].sort_values("start")
    changed = booth["colour"] != booth["colour"].shift().bfill()
    assert ((booth["start"] - booth["end"].shift())[changed] >= 15).all()
    assert result.timeline.worked.sum() == pytest.approx(factory_minutes(plan).sum(), rel=0.15)


def test_the_cloud_batch_trades_cost_for_time(data_dir):
    cloud = example("cloud_batch")
    jobs, model, real = cloud.batch(data_dir / "spark", count=5)
    result = cloud.plan(jobs, model, front="cost,makespan", time_limit=3 * SECONDS)
    scores = pd.DataFrame(cloud.scored(plan, real) for plan in result.front)
    assert scores["real cost"].iloc[0] < scores["real cost"].iloc[-1]
    assert scores["real makespan"].iloc[0] > scores["real makespan"].iloc[-1]
    assert all((plan.table["end"] <= jobs["deadline"]).all() for plan in result.front)


def test_sharing_with_the_model_beats_never_sharing(data_dir):
    gpus = example("gpu_sharing")
    pace = gpus.paces(data_dir / "gpus")
    jobs, model = gpus.batch(pace, count=16), gpus.model_of(pace, runs=1500)
    plans = gpus.plans(jobs, model, objective="makespan", time_limit=2 * SECONDS)
    real = {name: gpus.real_ends(plan.table, jobs, pace).max() for name, plan in plans.items()}
    assert real["never sharing"] == pytest.approx(plans["never sharing"].objective)
    assert real["with the model"] < real["never sharing"]


def test_chosen_power_limits_keep_near_the_cap(data_dir):
    power = example("power_cap")
    jobs, *models, measured = power.batch(data_dir / "gpus", count=8)
    chosen = power.scored(power.plan(jobs, *models, time_limit=SECONDS), measured)
    assert 0.8 * power.CAP < chosen["peak watts"] < 1.1 * power.CAP
