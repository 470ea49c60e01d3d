import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import RLDOCTOR, contents, linux_only, problems, report, rldoctor
from support.kills import fixing, killed_at

from rldoctor import api
from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.installers.conda import Conda
from rldoctor.installers.uv import run_uv
from rldoctor.repair import session
from rldoctor.repair.journal import Journals

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def apply(env, *flags, **options):
    return report("fix", "--python", env.folder, "--apply", "--yes", *flags, **options)


def test_a_repair_cures_is_idempotent_and_is_undone_without_the_index(sick, index):
    before = contents(sick.folder)
    assert apply(sick, status=0)["applied"]
    assert sick.runs("import agent")
    assert not sick.runs("import core.deep")
    cured = contents(sick.folder)
    assert not apply(sick, status=0)["applied"]
    assert contents(sick.folder) == cured
    index.refuses = lambda path: True
    assert report("undo", "--python", sick.folder, "--yes", status=0)["undone"]
    assert contents(sick.folder) == before


@linux_only
def test_a_kill_at_every_step_of_a_repair_loses_nothing(sick):
    before, seen_midway = contents(sick.folder), 0
    for change in itertools.count():
        was_killed = killed_at(change, fixing(sick))
        if Journals(sick.python).active.exists():
            seen_midway += contents(sick.folder) != before
            assert api.check(sick.folder, static=True).findings[0].id == "repair-interrupted"
        assert api.undo(sick.folder).ok, f"killed at change {change}"
        assert contents(sick.folder) == before, f"killed at change {change}"
        if not was_killed:
            break
    assert seen_midway > 10


@linux_only
def test_a_kill_at_every_step_of_an_undo_loses_nothing(sick):
    before = contents(sick.folder)
    for change in itertools.count():
        assert api.fix(sick.folder, apply=True, static=True).ok
        was_killed = killed_at(change, lambda: api.undo(sick.folder))
        assert api.undo(sick.folder).ok, f"killed at change {change}"
        assert contents(sick.folder) == before, f"killed at change {change}"
        if not was_killed:
            break
    assert change > 10


@linux_only
def test_after_a_kill_fix_recovers_and_so_does_the_standalone_script(sick):
    before = contents(sick.folder)
    assert killed_at(8, fixing(sick))
    assert contents(sick.folder) != before
    subprocess.run([sick.python, Journals(sick.python).folder / "undo.py"], check=True, capture_output=True)
    assert contents(sick.folder) == before
    assert killed_at(8, fixing(sick))
    assert apply(sick, status=0)["applied"]
    assert sick.runs("import agent")


def test_an_index_that_is_cut_after_planning_changes_nothing(sick, index, tmp_path):
    def cut(_):
        index.refuses = lambda path: True
        shutil.rmtree(tmp_path / "uv")
        return True

    before = contents(sick.folder)
    result = session.apply(session.Request(sick.python, Criteria(static=True)), session.Dialogue(confirm=cut))
    assert (result.findings[0].id, contents(sick.folder)) == ("repair-failed", before)
    assert not Journals(sick.python).active.exists()


@linux_only
@pytest.mark.parametrize("spare", [0, 8, 40, 120])
def test_a_full_disk_loses_nothing(sick, index, tmp_path, spare):
    """On a real file system of its own, filled until only `spare` kilobytes are left."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs mount namespaces")
    index.add("core", "1.6", {"core/__init__.py": "OLD = 1\n", "core/large": os.urandom(100_000)})
    script = """
        mkdir small && mount -t tmpfs -o size=2m tmpfs small && cp -a "$1" small/env && shift
        head -c ${SPARE}k /dev/zero > small/spare; cat /dev/zero > small/filler; rm small/spare
        XDG_STATE_HOME=$PWD/small/state "$@" fix --python small/env --static --apply --yes --format json > report
        cp -a small/env after
    """
    subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", sick.folder, *RLDOCTOR],
        env={**os.environ, "SPARE": str(spare)},
        capture_output=True,
        check=True,
    )
    assert "repair-failed" in problems(json.loads((tmp_path / "report").read_text()))
    assert sorted(contents(tmp_path / "after").values()) == sorted(contents(sick.folder).values())


@linux_only
def test_backups_on_another_file_system_are_copies(sick, monkeypatch):
    elsewhere = Path("/dev/shm") / f"rldoctor-test-{os.getpid()}"
    monkeypatch.setattr(Journals, "_backup_folder", lambda *_: elsewhere)
    before = contents(sick.folder)
    assert api.fix(sick.folder, apply=True).ok
    assert sick.runs("import agent")
    assert any(elsewhere.iterdir())
    assert api.undo(sick.folder).ok
    assert contents(sick.folder) == before
    assert not elsewhere.exists()


def test_a_repair_that_breaks_something_else_is_taken_back(sick, index):
    sick.install(index.add("pettingzoo", "1.0", {"pettingzoo.py": "from core import NEW\n"}))
    before = contents(sick.folder)
    assert "pettingzoo worked before" in problems(apply(sick, status=1))["repair-failed"]["cause"]
    assert contents(sick.folder) == before


def test_an_uncovered_fault_is_repaired_in_the_same_run_and_one_undo_takes_back_both(sick, index):
    index.add("pyyaml", "6.0", {"yaml/__init__.py": ""})
    sick.install(index.add("pettingzoo", "1.0", {"pettingzoo.py": "from core import OLD\nimport yaml\n"}, ["core<2"]))
    before = contents(sick.folder)
    assert apply(sick, status=0)["repaired"] == ["requirement-conflict", "undeclared-import"]
    assert api.undo(sick.folder).ok
    assert contents(sick.folder) == before


def test_undo_will_not_overwrite_later_changes_unless_forced(sick):
    before = contents(sick.folder)
    apply(sick)
    edited = sick.site / "core/__init__.py"
    edited.unlink()
    edited.write_text("MINE = 1\n")
    assert str(edited) in problems(report("undo", "--python", sick.folder, "--yes", status=1))["undo-failed"]["cause"]
    assert edited.read_text() == "MINE = 1\n"
    assert api.undo(sick.folder, force=True).ok
    assert contents(sick.folder) == before
    assert [path.read_text() for path in Journals(sick.python).folder.glob("backups/*-set-aside/**/*.py")] == [
        "MINE = 1\n"
    ]


def test_a_forced_undo_sets_aside_the_whole_of_a_release_installed_since(sick, index):
    before = contents(sick.folder)
    apply(sick)
    sick.install(index.add("core", "1.7", {"core/__init__.py": "OLD = 7\n", "core/later.py": ""}))
    assert not api.undo(sick.folder).ok
    assert api.undo(sick.folder, force=True).ok
    assert contents(sick.folder) == before
    set_aside = {path.name for path in Journals(sick.python).folder.glob("backups/*-set-aside/**/*")}
    assert {"later.py", "core-1.7.dist-info"} <= set_aside


def test_undo_will_not_break_a_package_installed_since(sick, index):
    apply(sick)
    sick.install(index.add("later", "1.0", requires=["core<2"]))
    assert "later 1.0" in api.undo(sick.folder).findings[0].cause


@linux_only
def test_recovery_will_not_overwrite_what_was_installed_after_the_kill(sick, index):
    assert killed_at(12, fixing(sick))
    sick.install(index.add("core", "1.7"))
    after = contents(sick.folder)
    assert not api.fix(sick.folder, apply=True).ok
    assert not api.undo(sick.folder).ok
    assert contents(sick.folder) == after


@linux_only
def test_a_repair_does_not_write_through_a_link(sick, tmp_path):
    (sick.site / "core").rename(tmp_path / "checkout")
    (sick.site / "core").symlink_to(tmp_path / "checkout")
    before = contents(tmp_path / "checkout")
    assert "link out of" in api.fix(sick.folder, apply=True).findings[0].cause
    assert contents(tmp_path / "checkout") == before


def test_backups_can_be_listed_and_pruned(sick):
    apply(sick)
    (backup,) = report("undo", "--python", sick.folder, "--list")["backups"]
    assert backup["changes"] == ["replace core 1.5"]
    assert report("undo", "--python", sick.folder, "--prune", "--yes")["pruned"] == 1
    assert not os.path.exists(backup["folder"])


def test_without_a_terminal_it_refuses_rather_than_wait(sick):
    before, done = contents(sick.folder), rldoctor("fix", "--python", sick.folder, "--apply")
    assert (done.returncode, "--yes" in done.stderr, contents(sick.folder)) == (2, True, before)


def test_two_repairs_are_kept_apart(sick):
    with Journals(sick.python).locked():
        assert "another rldoctor" in problems(apply(sick, status=1))["repair-failed"]["cause"].lower()


@linux_only
def test_a_record_cannot_reach_outside_and_links_to_caches_are_not_written(sick, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/thesis.tex").write_text("mine")
    (sick.site / "core/link").symlink_to(tmp_path / "outside")
    with (sick.site / "core-2.0.dist-info/RECORD").open("a") as record:
        record.write(
            f"../../../../outside/thesis.tex,,\ncore/link/thesis.tex,,\n{tmp_path}/outside/thesis.tex,,\n../../../bin/python,,\n"
        )
    os.link(sick.site / "core/__init__.py", tmp_path / "cached")
    apply(sick, status=0)
    assert ((tmp_path / "outside/thesis.tex").read_text(), (tmp_path / "cached").read_text()) == ("mine", "NEW = 2\n")


def test_an_index_password_appears_nowhere(sick, index, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//me:s3cret@"))
    index.refuses = lambda path: path.endswith(".whl")
    failed = rldoctor("fix", "--python", sick.folder, "--apply", "--yes")
    index.refuses = lambda path: False
    done = rldoctor("fix", "--python", sick.folder, "--apply", "--yes")
    journals = "".join(path.read_text() for path in (tmp_path / "state").rglob("*.json"))
    assert (failed.returncode, done.returncode) == (1, 0)
    assert journals
    assert "s3cret" not in failed.stdout + failed.stderr + done.stdout + done.stderr + journals


def test_a_damaged_or_newer_journal_is_refused_and_kept(sick):
    apply(sick)
    (journal,) = Journals(sick.python).finished()
    for text, said in (('{"format": 99}', "format 99"), ('{"format": 1', "damaged")):
        journal.write_text(text)
        done = rldoctor("undo", "--python", sick.folder, "--yes")
        assert (done.returncode, said in done.stderr, journal.read_text()) == (2, True, text)


@linux_only
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_a_conda_environment_is_repaired_by_conda_and_restored(tmp_path):
    prefix = tmp_path / "conda"
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.11", "six"],
        check=True,
        capture_output=True,
    )
    next(prefix.glob("lib/python3.11/site-packages/six.py")).unlink()
    before = contents(prefix)
    (step,) = report("fix", "--python", prefix, "--apply", "--yes", status=0)["plan"]
    assert step["action"] == "reinstall with conda"
    subprocess.run([prefix / "bin/python", "-c", "import six"], check=True)
    assert api.undo(prefix).ok
    assert contents(prefix) == before

    def killed_after_conda():
        def run_then_die(conda, say, run=Conda.run):
            run(conda, say)
            os.kill(os.getpid(), signal.SIGKILL)

        Conda.run = run_then_die
        return api.fix(prefix, apply=True, static=True)

    assert killed_at(None, killed_after_conda)
    mine = [prefix / "results/model.pt", prefix / "envs/thesis/lib/file"]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    assert api.undo(prefix).ok
    assert contents(prefix).items() - before.items() == {(path, contents(path.parent)[path]) for path in mine}
    assert before.items() <= contents(prefix).items()


def test_when_one_remedy_does_not_hold_the_other_is_tried(sick, index):
    index.add("agent", "2.0", requires=["core"])
    sick.install(index.add("pettingzoo", "1.0", {"pettingzoo.py": "from core import NEW\n"}))
    assert [(step["name"], step["after"]) for step in apply(sick, status=0)["plan"]] == [("agent", "2.0")]


@linux_only
def test_a_new_command_starts_in_a_relocatable_environment(index, tmp_path):
    command = {
        "tool.py": "def main(): print('ran')",
        "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
    }
    index.add("tool", "1.0", command)
    folder = tmp_path / "first" / "env"
    run_uv(["venv", "--relocatable", f"--python={sys.executable}", str(folder)])
    agent = index.add("agent", "1.0", {"agent.py": "import tool"}, ["tool"])
    run_uv(["pip", "install", "--no-deps", f"--python={folder}", str(agent)])
    assert report("fix", "--python", folder, "--only=requirement-missing", "--apply", "--yes", status=0)["applied"]
    moved = folder.rename(tmp_path / "elsewhere")
    assert subprocess.check_output([moved / "bin/tool"], text=True) == "ran\n"
