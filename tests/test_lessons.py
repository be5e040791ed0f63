import itertools
import json
import re
import subprocess
import sys

import nbformat
import pytest

from tensor_clinic.course import files, recorded
from tensor_clinic.course.needs import GPU_NEEDS
from tools import notebooks, outputs, sources
from tools.execute import Run, execute
from tools.run import publish

each_lesson = pytest.mark.parametrize("lesson", sources.lessons(), ids=lambda lesson: lesson.name)


@each_lesson
def test_it_runs_and_its_counted_claims_hold(lesson):
    run = execute(notebooks.build(lesson))
    assert run.error is None, run.error
    assert outputs.blemishes(run.notebook) == []
    assert outputs.marked(run.notebook, "claim")
    assert {e["status"] for e in outputs.marked(run.notebook, "exercise")} <= {"unsolved", "unchecked"}
    if sys.platform == "linux":
        assert {skip["need"] for skip in outputs.marked(run.notebook, "skip")} <= GPU_NEEDS


@each_lesson
def test_the_committed_notebook_is_one_clean_run_of_its_source(lesson):
    committed, built = nbformat.read(lesson.notebook, 4), notebooks.build(lesson)
    advice = f"run `python start.py run {lesson.number} --update`, or set your own edits aside"
    assert [(c.id, c.source) for c in committed.cells] == [(c.id, c.source) for c in built.cells], advice
    code = [cell for cell in committed.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert outputs.mark(code[0].outputs[0])["kind"] == "machine"
    assert "tc.limit_threads()" in code[0].source
    assert outputs.unfit_to_publish(committed) == []
    assert max(len(cell.source.splitlines()) for cell in code) <= 25


@each_lesson
def test_its_links_lead_somewhere(lesson):
    def prose(of):
        return "\n".join(cell.source for cell in notebooks.build(of).cells if cell.cell_type == "markdown")

    by_file = {other.notebook.name: other for other in sources.lessons()} | {"": lesson}
    for target, anchor in re.findall(r"\]\(([\w.]*)(?:#([^)]+))?\)", prose(lesson)):
        headings = re.findall(r"^#+ (.+)$", prose(by_file[target]), re.MULTILINE)
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("lesson", sources.lessons(["04", "06", "07"]), ids=lambda lesson: lesson.name)
def test_a_machine_that_lacks_things_sees_recorded_runs(lesson):
    run = execute(notebooks.build(lesson), {"TENSOR_CLINIC_WITHOUT": "tvm,glibc,affinity"})
    assert run.error is None, run.error
    guarded = [c for c in run.notebook.cells if re.search(r'has\("(tvm|glibc|affinity)", ', c.source)]
    assert guarded
    for cell in guarded:
        assert "Below is a run recorded on" in cell.outputs[0].data["text/plain"]
        assert len(cell.outputs) > 1


def test_each_lesson_links_to_its_neighbours():
    course = [lesson for lesson in sources.lessons() if lesson.number.isdigit()]
    for before, after in itertools.pairwise(course):
        assert after.notebook.name in notebooks.build(before).cells[-1].source
        assert before.notebook.name in notebooks.build(after).cells[-1].source


def test_a_source_runs_as_a_script(tmp_path):
    source = sources.lessons(["00"])[0].source
    printed = subprocess.check_output([sys.executable, "-X", "utf8", source], cwd=tmp_path, encoding="utf-8")
    assert "from_numpy: [99.0, 2.0, 3.0]" in printed


@pytest.fixture
def scratch_lesson(tmp_path):
    source = tmp_path / "source" / "99_scratch.py"
    source.parent.mkdir()
    source.write_text("# %%\nx = 1\n")
    return sources.Lesson(source)


def test_update_never_writes_over_edits(scratch_lesson):
    run = Run(notebooks.build(scratch_lesson))
    assert publish(scratch_lesson, run) == publish(scratch_lesson, run) == []
    edited = scratch_lesson.notebook.read_text().replace("x = 1", "x = 2")
    scratch_lesson.notebook.write_text(edited)
    assert "holds edits" in publish(scratch_lesson, run)[0]
    assert scratch_lesson.notebook.read_text() == edited


def test_a_failed_claim_a_warning_or_a_path_is_not_published(scratch_lesson):
    scratch_lesson.source.write_text(
        "# %%\nimport os, sys, tensor_clinic as tc\nprint(os.getcwd())\nprint('!', file=sys.stderr)\n"
        "# %%\ntc.claim('no', False, timed=True)\n"
    )
    reasons = publish(scratch_lesson, execute(notebooks.build(scratch_lesson)))
    assert {r.partition(":")[0] for r in reasons[:-1]} == {
        "local path",
        "error or warning",
        "failed timed claim",
    }
    assert not scratch_lesson.notebook.exists()


def test_recordings_of_version_1_open_and_others_say_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr(recorded, "FOLDER", tmp_path)
    cells = {"cell": [{"data": {"text/plain": "3 ms"}, "metadata": {}}]}
    record = {"version": 1, "machine": "a machine", "date": "2026-01-02", "cells": cells}
    (tmp_path / "a.json").write_text(json.dumps(record))
    assert (
        str(recorded.replay("cell"))
        == "('Below is a run recorded on 2026-01-02 (a machine).', [(recorded) 3 ms])"
    )
    (tmp_path / "a.json").write_text(json.dumps(record | {"version": 99}))
    assert "format version 99" in recorded.replay("cell")[0]


def test_the_data_is_small():
    assert sum(file.stat().st_size for file in files.DATA.rglob("*")) < 5_000_000
