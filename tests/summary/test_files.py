import pandas as pd
import pytest
from typer.testing import CliRunner

from eml.cli import build_app
from eml.errors import EmlError
from eml.files.plans import read_plan_table
from eml.summary import Uncertainty, summarize


def task(uid, name, level, first, last, more=""):
    return (
        f"<Task><UID>{uid}0</UID><ID>{uid}</ID><Name>{name}</Name><OutlineLevel>{level}"
        f"</OutlineLevel><Start>2027-03-{first:02}T08:00:00</Start>"
        f"<Finish>2027-03-{last:02}T17:00:00</Finish>{more}</Task>"
    )


LINK = (
    "<PredecessorLink><PredecessorUID>10</PredecessorUID><Type>1</Type><LinkLag>9600</LinkLag>"
    "</PredecessorLink><Cost>25000</Cost>"
)
XML = (
    '<Project xmlns="http://schemas.microsoft.com/project"><Tasks>'
    + task(1, "Ground", 1, 1, 5)
    + task(2, "Dig", 2, 1, 2)
    + task(3, "Dig", 2, 3, 5)
    + task(4, "Roof", 1, 10, 12)
    + task(5, "Tiles", 2, 10, 12, LINK)
    + "</Tasks></Project>"
)
XER = """ERMHDR|23.12
%T|PROJWBS
%F|wbs_id|proj_node_flag|wbs_name|parent_wbs_id
%R|1|Y|House|
%R|2|N|Ground|1
%R|3|N|Roof|1
%T|TASK
%F|task_id|wbs_id|task_code|task_name|early_start_date|early_end_date
%R|7|2|A-10|Dig|2027-03-01 08:00|2027-03-02 17:00
%R|8|2|A-20|Dig|2027-03-03 08:00|2027-03-05 17:00
%R|9|3|A-30|Tiles|2027-03-10 08:00|2027-03-12 17:00
%T|TASKPRED
%F|task_id|pred_task_id|pred_type|lag_hr_cnt
%R|9|8|PR_FS|16
%T|PROJCOST
%F|task_id|target_cost
%R|9|250
%E
""".replace("|", "\t")
CSV = """ID;Task Name;Outline Level;Start;Finish;Predecessors;Cost
1;Ground;1;Mon 01.03.2027 08:00;Fri 05.03.2027 17:00;;
2;Dig;2;Mon 01.03.2027 08:00;Tue 02.03.2027 17:00;;
;;;;;;
3;Dig;2;Wed 03.03.2027 08:00;Fri 05.03.2027 17:00;;
4;Roof;1;Wed 10.03.2027 08:00;Fri 12.03.2027 17:00;;€ 250
5;Tiles;2;Wed 10.03.2027 08:00;Fri 12.03.2027 17:00;2,3FS+2 days;€ 250
"""


@pytest.mark.parametrize("content", [XML, XER, CSV], ids=["xml", "xer", "csv"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_one_plan_in_each_format(tmp_path, content, encoding):
    (path := tmp_path / "plan").write_text(content, encoding)
    found = summarize(path, label="wbs:1", uncertainty=Uncertainty(spread=(1, 1, 1)))
    assert found.tasks["phase"].tolist() == ["Ground", "Ground", "Roof"]
    assert found.phases["cost"].tolist() == [0, 250]
    assert found.risk.p80 == pd.Timestamp("2027-03-12 17:00")
    assert found.links.iloc[-1][["to_phase", "slack", "inferred"]].tolist() == ["Roof", 0, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE p [<!ENTITY e "Dig">]>' + XML.replace("Dig", "&e;"), "entities"),
        (XML[:-30], "cut short"),
        (XER[:-30], "cut short"),
        ("<html></html>", "no MS Project tasks"),
        (XER.replace("2027-03-03", "soon"), "damaged"),
        ("<Project>" + "<a>" * 101, "nest over 100 deep"),
    ],
    ids=range(6),
)
def test_bad_files(tmp_path, content, cause):
    (path := tmp_path / "plan").write_text(content)
    with pytest.raises(EmlError, match=cause):
        read_plan_table(path)


@pytest.mark.parametrize(
    ("costs", "count"), [("5,0,7", 0), ("5,,7", 1), ("5,#REF!,", 2), ("#REF!,#REF!,#REF!", 3)]
)
def test_tasks_without_a_cost_are_counted_in_a_note(tmp_path, costs, count):
    rows = zip(("dig,A", "pour,B", "cure,B"), costs.split(","), strict=True)
    (path := tmp_path / "plan").write_text("\n".join(["name,phase,cost", *map(",".join, rows)]))
    notes = [note for note in summarize(path, model="hmm").notes if "empty cost" in note]
    assert [note.split()[0] for note in notes] == [str(count)] * bool(count)


def test_real_exports(data_dir):
    mine = summarize(data_dir / "plans/toliara_mine.xer", label="Department", model="hmm")
    assert len(mine.tasks) == 695
    assert mine.risk.planned_finish == pd.Timestamp("2026-04-15 17:00") < mine.risk.p80
    flats = summarize(data_dir / "plans/schependomlaan.xml", label="headings", model="hmm")
    assert set(flats.phases["phase"]) == {"UITVOERING", "GEVEL", "DAK", "AFBOUW", "OPLEVEREN"}
    # The headings themselves are dated 19 February, the project's first day.
    starts = flats.phases.set_index("phase")["start"].dt.strftime("%m-%d")
    assert starts[["GEVEL", "DAK", "AFBOUW"]].tolist() == ["06-16", "07-10", "09-04"]


def test_the_command_on_an_untidy_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = {"name": ["dig pit", "dig drain", "lay tiles", "fix tiles"], "step": list("GgRR")}
    pd.DataFrame(train).to_excel("train.xlsx", index=False)
    (tmp_path / "plan.csv").write_text(
        "name,start,finish\nDIGGING,,\n=dig <b>pit</b>,2027-03-01,2027-03-04\n,,\n"
        "dig drain,TBD,\ntiles,2027-03-03,2027-03-09\ntiles,,2027-03-12\n"
    )
    words = ["summarize", "plan.csv", "--train", "train.xlsx", "--label", "step", "--out", "out"]
    assert CliRunner().invoke(build_app(), words, catch_exceptions=False).exit_code == 0
    tasks, phases = (pd.read_csv(f"out/{name}.csv") for name in ("tasks", "phases"))
    assert tasks["phase"].tolist() == list("GGGRR")
    assert tasks["name"][1].startswith("'=")
    assert phases["finish"].tolist() == ["2027-03-04", "2027-03-12"]
    assert "<b>pit" not in (tmp_path / "out/report.html").read_text("utf-8")

    pd.read_csv("out/review.csv").assign(correction="R").to_csv("out/review.csv", index=False)
    assert "would be lost" in str(CliRunner().invoke(build_app(), words).exception)
    CliRunner().invoke(build_app(), [*words, "--corrections", "out/review.csv"])
    assert set(pd.read_csv("out/tasks.csv")["phase"]) == {"R"}


def test_a_plan_among_the_results_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks.csv").write_text("no plan")
    refused = CliRunner().invoke(build_app(), ["summarize", "tasks.csv", "--out", "."])
    assert "is an input" in str(refused.exception)


def test_the_command_on_a_plan_of_names_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.csv").write_text("name,phase\ndig pit,G\nlay tiles,R\nfix tiles,\n")
    words = ["summarize", "plan.csv", "--out", "out"]
    assert CliRunner().invoke(build_app(), words, catch_exceptions=False).exit_code == 0
    assert pd.read_csv("out/tasks.csv")["phase"].tolist() == list("GRR")
