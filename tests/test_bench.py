"""The benchmark runs and checks its results. Nothing here asserts a time."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest

from bench import commits, programs, report, seeding
from bench.__main__ import GROUPS
from bench.probes import ROOT, BenchError, fresh, percentile
from bench.speed import steps
from bench.workers import Desk
from signoff import Actor, Worker


def bench(*args):
    return subprocess.run([sys.executable, "-m", "bench", *args], cwd=ROOT, capture_output=True, encoding="utf-8")


def test_quick_workloads_give_the_right_results_on_both_libraries():
    ran = bench("--quick", "approval_sqlite", "fan_out", "backlog")
    assert ran.returncode == 0, ran.stderr
    rows = [line.split("|")[1].strip() for line in ran.stdout.splitlines() if line.startswith("|")]
    assert {"approval_sqlite", "fan_out", "a decision"} <= set(rows)
    assert "step" not in rows


@pytest.mark.parametrize(
    ("args", "cause"),
    [(["nosuch"], "no 'nosuch'"), (["--quick", "--write"], "meaningless"), (["step", "--write"], "whole group")],
)
def test_a_run_that_would_mislead_is_refused(args, cause):
    ran = bench(*args)
    assert (ran.returncode, cause in ran.stderr) == (2, True)


def test_a_wrong_result_fails_a_workload(memory):
    lib = programs.Library("signoff")
    programs.loop(lib, memory, 3, programs.one_message)
    with pytest.raises(BenchError, match="every entry is stored"):
        programs.loop(lib, memory, 3, programs.one_message)  # The thread now holds six.


def test_a_process_that_fails_gives_no_figure():
    with pytest.raises(BenchError, match="No module named 'nosuch'"):
        fresh(steps, "nosuch", 1, None)


def test_copied_questions_are_listed_decided_and_finished_like_real_ones(db_url):
    seeding.seed(db_url, 30)
    with Desk(db_url) as desk:
        assert len({question.id for question in desk.inbox.pending()}) == 30
        mine = desk.inbox.pending(actor=Actor("ben", ["team3"]))
        assert [question.thread_id for question in mine] == [seeding.thread_id(number) for number in (3, 13, 23)]
        desk.approve(mine[2].id)
        Worker(desk.graph).run_until_idle()
        assert desk.result(23)["paid"] == seeding.AMOUNT
        assert len(desk.inbox.pending()) == 29
        assert [event.question_id for event in desk.inbox.audit(mine[2].thread_id)[:2]] == [mine[2].id] * 2


def test_commits_are_counted_exactly_even_past_a_checkpoint(sqlite_url):
    with closing(sqlite3.connect(sqlite_url, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 2; CREATE TABLE t (x)")
        script = "INSERT INTO t VALUES (zeroblob(20000)); BEGIN; INSERT INTO t VALUES (1), (2); COMMIT;" * 5
        assert commits.commits_during(sqlite_url, lambda: db.executescript(script)) == 10


def test_a_percentile_is_one_of_the_values():
    assert [percentile(list(range(200, 0, -1)), percent) for percent in (50, 99, 100)] == [100, 198, 200]


def test_each_group_rewrites_its_own_part_of_the_page_and_no_other(tmp_path):
    page = tmp_path / "performance.md"
    shutil.copy(report.DOCS / page.name, page)
    for group in GROUPS:
        report.publish(tmp_path, group, report.Table(f"first of {group}!"))
    again = report.Table("second of speed!")
    again.bars = [report.Bar("step", 44.0, 20, 40), report.Bar("slower", 0.5, 5, 7)]
    report.publish(tmp_path, "speed", again)
    text = page.read_text("utf-8")
    assert [group for group in GROUPS if f"first of {group}!" not in text] == ["speed"]
    assert "second of speed!" in text
    assert "## Method" in text
    assert "44.0x" in ElementTree.parse(tmp_path / "images" / "performance.svg").getroot().itertext()
