"""All that each release stored still opens, and all that its manual offered is still there.

The files in each release's folder were written by that release's own code, and never change. Both releases write
journals and checkpoints in the first one's format. The checkpoint is in tests/workflows/training.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path

import pytest
from support import contents, linux_only, problems, report, surface
from support.environments import Environment

from rldoctor import api
from rldoctor.cli.app import build_app
from rldoctor.diagnose.collect.loading import load_snapshot
from rldoctor.registry.catalogue import explain_id, known_ids
from rldoctor.repair.journal import Journals

FIRST, SECOND = Path(__file__).with_name("18d97b4"), Path(__file__).with_name("7688d31")
in_each_release = pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda folder: folder.name)


def stored(name, release=FIRST):
    return json.loads((release / name).read_text(encoding="utf-8"))


def withdrawn(released, today):
    missing = {name: sorted(set(items) - set(today.get(name, ()))) for name, items in released.items()}
    return {name: items for name, items in missing.items() if items or name not in today}


@in_each_release
def test_every_command_and_flag_is_still_there(release):
    documented = stored("flags.json", release)
    # `snapshot` writes only JSON, and its manual never showed this flag.
    documented["rldoctor snapshot"] = [flag for flag in documented["rldoctor snapshot"] if flag != "--format"]
    assert withdrawn(documented, surface.flags(build_app([]))) == {}


@in_each_release
def test_the_python_api_takes_the_same_arguments(release):
    assert withdrawn(stored("api.json", release), surface.python_api()) == {}


@in_each_release
def test_every_id_can_still_be_named_and_explained(release):
    for id in stored("ids.json", release):
        assert (known_ids([id]), explain_id(id).id) == ((id,), id)


def test_every_report_keeps_its_fields(conflicted):
    today = surface.report_fields(conflicted, FIRST / "matrix.toml")
    for release in (FIRST, SECOND):
        assert withdrawn(stored("report-fields.json", release), today) == {}


def test_the_reports_about_a_program_keep_their_fields(conflicted):
    assert withdrawn(stored("program-fields.json", SECOND), surface.program_fields(conflicted)) == {}


def test_a_plugin_finds_the_names_that_it_imports():
    assert withdrawn(stored("plugins.json", SECOND), surface.plugin_names()) == {}


def test_every_mcp_tool_takes_the_same_parameters():
    assert withdrawn(stored("mcp.json", SECOND), surface.mcp_tools()) == {}


@pytest.mark.slow
def test_every_training_report_keeps_its_fields():
    assert withdrawn(stored("training-fields.json"), surface.training_fields()) == {}


@in_each_release
def test_a_snapshot_opens_whole_and_is_diagnosed(release):
    def within(old, new):
        if isinstance(old, dict):
            return all(within(value, new[key]) for key, value in old.items())
        return all(within(*pair) for pair in zip(old, new, strict=True)) if isinstance(old, list) else old == new

    assert within(stored("snapshot.json", release)["snapshot"], asdict(load_snapshot(release / "snapshot.json")))
    assert "requirement-conflict" in problems(report("check", "--snapshot", release / "snapshot.json", status=1))


def test_a_matrix_file_has_the_same_cells():
    cells = report("matrix", "list", FIRST / "matrix.toml", *surface.MACHINE)["cells"]
    assert [[cell["id"], cell["values"]] for cell in cells] == stored("matrix-cells.json")


def lay_out(name, env):
    """Put the stored journal, backups and packages where that release had them, with their times."""
    folder = Journals(env.python).folder
    text = (FIRST / name).read_text(encoding="utf-8")
    for mark, path in (("<SITE>", env.site), ("<ENV>", env.folder), ("<JOURNALS>", folder)):
        text = text.replace(mark, json.dumps(str(path))[1:-1])
    state = json.loads(text)
    for path, file in state["files"].items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(file["text"])
        os.utime(path, ns=(file["modified"],) * 2)
    (folder / state["name"]).write_text(json.dumps(state["journal"]))
    return {Path(path): digest for path, digest in state["before"].items()}


@linux_only
@pytest.mark.parametrize("name", ["journal-finished.json", "journal-interrupted.json"])
def test_a_journal_is_undone(name, env):
    os.utime(env.folder / "pyvenv.cfg", (0, 0))  # the environment is older than its repair
    untouched = contents(env.site)
    before = lay_out(name, env)
    assert contents(env.site) != untouched | before
    assert api.undo(env.folder).as_dict()["undone"]
    assert contents(env.site) == untouched | before


@linux_only
def test_a_journal_is_not_applied_to_a_younger_environment(env):
    lay_out("journal-interrupted.json", env)
    fresh = Environment(env.folder.rename(env.folder.with_name("gone")).with_name(env.folder.name))
    later = stored("journal-interrupted.json")["made"] + 3600
    for path in [fresh.folder / "pyvenv.cfg", *fresh.folder.glob("bin/python*")]:
        os.utime(path, (later, later), follow_symlinks=False)
    before = contents(fresh.folder)
    assert "another environment" in api.undo(fresh.folder, force=True).findings[0].cause
    assert contents(fresh.folder) == before
