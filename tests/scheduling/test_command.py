"""`eml schedule` and `eml demo`, through their files."""

import io
import json
import pkgutil
import re
import sys

import numpy as np
import pandas as pd
import pytest

from eml import EmlError, learn
from eml.cli import COMMANDS, commands, main
from eml.scheduling import build_problem
from eml.scheduling.generated import NODES, generated_jobs, generated_log


@pytest.fixture
def eml(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["eml", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def model():
    return learn.fit(generated_log(200), "runtime", kind="forest")


def test_a_saved_model_chooses_nodes(eml, tmp_path, model):
    model.save("model.eml")
    (jobs := generated_jobs(6)).to_csv("jobs.csv", index=False)
    code, _ = eml(
        "schedule jobs.csv --model model.eml --choose nodes --capacity nodes=12 "
        "--objective makespan --time-limit 300 --out out"
    )
    table, summary = (
        pd.read_csv("out/schedule.csv"),
        json.loads((tmp_path / "out/summary.json").read_text()),
    )
    assert code == 0
    assert list(table.columns) == ["job", "machine", "start", "end", "nodes", *jobs.columns[1:]]
    assert set(table["nodes"]) <= set(NODES)
    extra = (
        table["end"] - table["start"] - model.predict(jobs.assign(nodes=table["nodes"]))["duration"]
    )
    assert extra.between(-1e-9, summary["resolution"] + 1e-9).all()
    assert summary["status"] == "optimal"
    assert summary["objective"] == summary["bound"] == pytest.approx(table["end"].max())
    page = (tmp_path / "out/report.html").read_text("utf-8")
    for title in ("Gantt chart", "Resource use", "Predicted against actual", "Gain over fixing"):
        assert f"<h2>{title}" in page
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=\"(http|//)", page)


def test_names_stay_text_in_the_page_and_the_table(eml, tmp_path):
    names = ["</script><b>x</b>", "=1+1", "007"]
    pd.DataFrame({"job": names, "duration": [1, 2, 3]}).to_csv("jobs.csv", index=False)
    pd.DataFrame({"machine": ["<i>m</i>", "n"]}).to_csv("machines.csv", index=False)
    assert eml("schedule jobs.csv --machines machines.csv --out out")[0] == 0
    page = (tmp_path / "out/report.html").read_text("utf-8")
    own = page[: page.rindex("</main>")]
    assert "<b>" not in own
    assert "\\u003cb" not in own.replace("\\u003cbr", "")
    assert "\\u003ci" not in own
    assert pd.read_csv("out/schedule.csv", dtype=str)["job"].tolist() == [names[0], "'=1+1", "007"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model broken.eml", "damaged"),
        ("--model absent.eml", "absent.eml"),
        ("--model model.eml", "'nodes' is missing"),
        ("--model model.eml --choose nodes=2,x", "'x'"),
        ("--model model.eml --choose nodes=8..2", "low first"),
        ("--model model.eml --choose nodes=8,16 --capacity nodes=4", "capacity is 4"),
        ("--budget nodes", "incomplete"),
        ("--capacity nodes", "each machine's own"),
        ("--model model.eml --model=model.eml", "--model is given 2 times"),
        ("--capacity input_gb=lots", "needs a number"),
        ("--machines out/schedule.csv", "is an input"),
        ("--machines absent.csv", "absent.csv"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_earlier_results(eml, tmp_path, model, flags, message):
    model.save("model.eml")
    (tmp_path / "broken.eml").write_bytes((tmp_path / "model.eml").read_bytes()[:500])
    generated_jobs(3).assign(duration=1).to_csv("jobs.csv", index=False)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/schedule.csv").write_text("earlier")
    code, printed = eml(f"schedule jobs.csv {flags} --out out")
    assert code == 1
    assert message in printed.err
    assert len(printed.err.splitlines()) == 1
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_a_log_column_that_the_jobs_lack_is_dropped_only_if_it_matters_little():
    log = generated_log(200).assign(rack=np.random.default_rng(0).integers(0, 5, 200))
    arguments = {"history": log, "target": "runtime", "choose": "nodes"}
    assert "does without rack" in build_problem(generated_jobs(3), **arguments).runtime.notes[0]
    with pytest.raises(EmlError, match="no column 'input_gb'"):
        build_problem(generated_jobs(3).drop(columns="input_gb"), **arguments)


def test_only_a_stated_time_limit_hurries_the_fit(eml, tmp_path, monkeypatch):
    monkeypatch.setattr("eml.cli.scheduling.DEFAULT_TIME_LIMIT", 0.01)
    (log := generated_log(60)).to_csv("log.csv", index=False)
    (jobs := generated_jobs(2).assign(nodes=4)).to_csv("jobs.csv", index=False)
    command = "schedule jobs.csv --history log.csv --out out"
    assert "fewer trials" in eml(f"{command} --time-limit 0.01")[1].out
    assert "time limit" not in eml(command)[1].out
    table, step = (
        pd.read_csv("out/schedule.csv"),
        json.loads((tmp_path / "out/summary.json").read_text())["resolution"],
    )
    extra = table["end"] - table["start"] - learn.fit(log).predict(jobs)["duration"]
    assert extra.between(-1e-9, step + 1e-9).all()


def test_a_pipe_gets_utf_8_whatever_the_code_page(eml, monkeypatch):
    pd.DataFrame({"job": ["a"], "duration": 2, "iq": 1}).to_csv("jobs.csv", index=False)
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert eml("schedule jobs.csv --policy pad-absolute --out out")[0] == 0
    assert "λ = 0.1" in pipe.buffer.getvalue().decode()


def test_help_lists_every_command_with_the_demo_first(eml):
    assert set(COMMANDS) == {module.name for module in pkgutil.iter_modules(commands.__path__)}
    printed = eml("--help")[1].out.partition("Commands")[2]
    assert printed.index("demo") < printed.index("dispatch")


def test_the_demo_says_that_its_data_is_generated(eml, tmp_path):
    assert eml("demo --jobs 5 --out out")[0] == 0
    assert len(pd.read_csv("out/schedule.csv")) == 5
    for name in ("summary.json", "report.html"):
        assert "generated data" in (tmp_path / "out" / name).read_text("utf-8")


def test_the_rules_reach_the_plan_and_a_replan_renews_it_in_place(eml, tmp_path, model):
    model.save("watts.eml")
    jobs = generated_jobs(3).assign(nodes=4, duration=[3, 2, 1], kg=1, command="true", Successors=1)
    jobs.to_csv("jobs.csv", index=False)
    watts = model.predict(jobs)["duration"]
    command = (
        f"schedule jobs.csv --predict watts=watts.eml --capacity watts={watts.max() + 1} "
        "--total kg=3 --cost watts --ignore Successors --slurm --now 5 --out out"
    )
    code, printed = eml(command)
    assert (code, "play no part" in printed.out) == (0, False)
    table = pd.read_csv("out/schedule.csv")
    assert table["watts"].tolist() == pytest.approx(watts.tolist())
    assert (table["start"].min(), "Successors" in table) == (5, True)
    assert (tmp_path / "out/submit.sh").read_text().count("--wrap=true") == 3
    assert "0 of the earlier plan's 3" in eml(f"{command} --start out/schedule.csv")[1].out
