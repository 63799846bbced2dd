"""The demo's report in a real browser, with no network."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from eml.cli import build_app
from eml.scheduling import generated

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '</script><img id="injected" src="x"><b>&amp;</b>'
JOBS = 5
VOID = {"meta", "link", "img", "br", "input", "hr"}


class Document(HTMLParser):
    """The drawn page: each chart's marks, and each text with the tags around it."""

    def __init__(self, html):
        super().__init__()
        self.open, self.tags, self.texts, self.marks = [], set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        classes = set((attributes.get("class") or "").split())
        self.tags.add(tag)
        if "chart" in classes:
            self.marks.append(0)
        if tag == "path" and attributes.get("d") and any("trace" in c for _, c in self.open):
            self.marks[-1] += 1
        if tag not in VOID:
            self.open.append((tag, classes))

    def handle_endtag(self, tag):
        if tag not in VOID:
            self.open.pop()

    def handle_data(self, data):
        if self.open:
            self.texts.append((self.open[-1][0], data))


def drawn(page, profile):
    command = [
        CHROMIUM,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={profile}",
        "--window-size=1400,2000",
        "--virtual-time-budget=5000",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        "--dump-dom",
        page.as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180)
    assert done.returncode == 0, done.stderr
    return Document(done.stdout)


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_the_demo_report_draws_its_charts_and_keeps_names_as_text(tmp_path, monkeypatch):
    generate = generated.generated_jobs

    def with_a_job_named_like_html(*arguments):
        jobs = generate(*arguments)
        jobs.loc[0, "job"] = MARKUP
        return jobs

    monkeypatch.setattr(generated, "generated_jobs", with_a_job_named_like_html)
    demo = ["demo", "--out", str(tmp_path), "--jobs", str(JOBS), "--time-limit", "3"]
    result = CliRunner().invoke(build_app(), demo)
    assert result.exit_code == 0, result.output

    document = drawn(tmp_path / "report.html", tmp_path / "profile")

    assert len(document.marks) == 4  # Gantt chart, resource use, gain, predicted against actual
    assert all(document.marks)
    assert document.marks[0] >= JOBS
    assert ("td", MARKUP) in document.texts
    assert ("text", MARKUP) in document.texts  # on its bar
    assert not {"img", "b"} & document.tags
