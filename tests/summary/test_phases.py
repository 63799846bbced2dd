import pandas as pd
import pytest

from eml.errors import EmlError
from eml.summary import summarize
from eml.summary.generated import generated_fit_out, generated_programme, with_typos
from eml.summary.words import Lexicon, words_of

PROGRAMME = generated_programme(4, 300, seed=100)
SMALL = generated_programme(3, 50, seed=1)
TRAIN, PLAN = SMALL[SMALL["vehicle"] < "SV3"], SMALL[SMALL["vehicle"] == "SV3"]


@pytest.mark.parametrize(("last", "least"), [("SV1", 0.8), ("SV3", 0.95)])
def test_generated_programmes_with_and_without_typos(last, least):
    known = PROGRAMME["vehicle"] <= last
    clean, slipped = (
        summarize(plan[~known], plan[known], unit="vehicle").agreement
        for plan in (PROGRAMME, PROGRAMME.assign(name=with_typos(PROGRAMME["name"], 0.1)))
    )
    assert clean > least
    assert slipped >= clean - 0.02


def test_one_name_under_several_phases_is_told_apart_by_its_surroundings():
    plan = generated_fit_out(6, seed=7)
    known = plan["unit"] <= "Floor 2"
    by_name, default = (
        summarize(plan[~known], plan[known], unit="unit", model=model).agreement
        for model in ("hmm", "auto")
    )
    assert by_name < 0.7 < 0.8 < default


def test_the_mine(data_dir):
    plans = data_dir / "plans"
    found = summarize(plans / "mine_test.csv", plans / "mine_train.csv", unit="unit")
    assert (found.tasks["phase"] == pd.read_csv(plans / "mine_test.csv")["phase"]).mean() >= 0.85


def test_the_plans_own_labels_are_not_used():
    blind = summarize(PLAN.drop(columns="phase"), TRAIN, unit="vehicle", model="hmm")
    misled = summarize(PLAN.assign(phase="Launch"), TRAIN, unit="vehicle", model="hmm")
    assert blind.tasks["phase"].equals(misled.tasks["phase"])
    assert set(blind.validation.trials["model"]) == {"hmm"}


def test_a_training_file_sorted_by_phase_does_not_mislead():
    undated = PROGRAMME[["vehicle", "name", "phase"]].sample(500, random_state=0)
    train, plan = undated[:300].sort_values("phase"), undated[300:]
    found = summarize(plan, train, unit="vehicle")
    assert found.validation.settings.transition_weight == 0
    assert found.agreement > 0.65
    assert found.risk is None


def test_repeated_floors_with_no_unit_named_do_not_mislead():
    trades = {
        "frame": "rebar formwork check pour",
        "fit": "ducts wires check",
        "end": "paint check",
    }
    steps = [(name, phase) for phase, names in trades.items() for name in names.split() * 4]
    floor = pd.DataFrame(steps, columns=["name", "phase"]).reset_index(names="start")
    tower = pd.concat(floor.assign(start=floor["start"] + 3 * level) for level in range(30))
    found = summarize(tower.sort_values("start"), floor)
    told = found.tasks[found.tasks["name"] != "check"]
    assert told["phase"].tolist() == told["given_phase"].tolist()
    assert any("--unit" in note for note in found.notes)


def test_corrections_are_kept_and_learned_from():
    odd = PLAN.iloc[[5, 30]].assign(name=["Translate the handbook", "Translate the handbook annex"])
    plan = pd.concat([PLAN, odd]).drop(columns=["start", "finish"])
    review = summarize(plan, TRAIN, transition_weight=0).review
    assert review["confidence"].is_monotonic_increasing
    assert set(odd["name"]) <= set(review["name"][:20])
    review.loc[review["name"] == "Translate the handbook", "correction"] = "Manuals"
    tasks = summarize(plan, TRAIN, transition_weight=0, corrections=review).tasks
    assert tasks["phase"][-2:].tolist() == ["Manuals", "Manuals"]
    assert tasks["confidence"].iloc[-2] == 1
    with pytest.raises(EmlError, match="which the plan does not have"):
        summarize(plan[1:], TRAIN, corrections=review)


def test_short_words_are_not_taken_for_abbreviations():
    lexicon = Lexicon([words_of("thermal formwork aligned delivery meeting testing")])
    plain, short = lexicon.repair([words_of("the for and dry"), words_of("therm mtg tstng")])
    assert plain == ("the", "for", "and", "dry")
    assert short == ("thermal", "meeting", "testing")


def test_labels_from_milestones():
    names = ["dig", "dig on", "Dug", "pour", "pour on", "Poured"]
    plan = pd.DataFrame({"name": names, "start": [0, 2, 4, 4, 6, 8], "finish": [2, 4, 4, 6, 8, 8]})
    own = summarize(plan, label="milestones")
    assert own.tasks["phase"].tolist() == ["Dug"] * 3 + ["Poured"] * 3
    given = summarize(plan, milestones=pd.DataFrame({"phase": ["A", "B"], "start": [0, 4]}))
    assert given.tasks["phase"].tolist() == ["A"] * 2 + ["B"] * 4


@pytest.mark.parametrize(
    ("plan", "train", "options", "cause"),
    [
        (PLAN.drop(columns="name"), TRAIN, {}, "The plan has no task names"),
        (PLAN, TRAIN.assign(name=None), {}, "The training plan has no task names"),
        (PLAN, TRAIN.assign(phase="Launch"), {}, "only one label, 'Launch'"),
        (PLAN, TRAIN, {"label": "phaze"}, "Did you mean 'phase'"),
        (PLAN, TRAIN, {"label": "wbs:2"}, "0 WBS level"),
        (PLAN, TRAIN, {"unit": "floor"}, "no column 'floor'"),
        (PLAN, TRAIN, {"model": "oracle"}, "no model 'oracle'"),
        (PLAN[:3].assign(predecessors=["3", "1", "2SS"]), TRAIN, {}, "links form a cycle: SV3"),
        (PLAN[:2].assign(start=["2027-01-04", "week 9"]), TRAIN, {}, "Row 2 of column 'start'"),
    ],
)
def test_bad_input_names_its_cause(plan, train, options, cause):
    with pytest.raises(EmlError, match=cause):
        summarize(plan, train, **options)
