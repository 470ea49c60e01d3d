import subprocess
import sys

import pytest
from support import contents, linux_only, problems, report, rldoctor
from support.environments import Environment
from support.snapshots import package, snapshot

from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.model.findings import Finding, Remedy, repair
from rldoctor.repair.choice import objection
from rldoctor.repair.plan import make_plan

pytestmark = pytest.mark.uv_messages


def plan(env, *flags):
    return {step["name"]: step["after"] for step in report("fix", "--python", env.folder, "--static", *flags)["plan"]}


def test_the_dry_run_says_why_and_how_much_and_changes_nothing(sick, tmp_path):
    (tmp_path / "requirements.txt").write_text("agent\ncore==2.0\n")
    before, document = contents(sick.folder), report("fix", "--python", sick.folder, status=1)
    assert document["plan"] == [
        {"action": "replace", "name": "core", "before": "2.0", "after": "1.5", "reason": "requirement-conflict"}
    ]
    assert document["download_bytes"] == (tmp_path / "index/core/core-1.5-py3-none-any.whl").stat().st_size
    assert problems(document)["pin-reverts-repair"]["location"] == {"file": "requirements.txt", "line": 2}
    assert contents(sick.folder) == before


def test_it_moves_the_victim_when_moving_the_dependency_would_disturb_others(sick, index):
    index.add("other", "1.0", requires=["core"])
    index.add("agent", "2.0", requires=["core"])
    sick.install(index.add("other", "2.0", requires=["core>=2"]))
    assert plan(sick) == {"agent": "2.0"}


def test_a_bystander_moves_only_when_nothing_else_will_do(sick, index):
    for name in ("other", "idle"):
        index.add(name, "1.0", requires=["core"])
        index.add(name, "3.0", requires=["core>=2"])
    sick.install(index.add("other", "2.0", requires=["core>=2"]), index.add("idle", "2.0", requires=["core"]))
    assert plan(sick) == {"core": "1.5", "other": "1.0"}


def test_the_printed_remedy_is_taken_even_if_a_later_one_changes_less(sick, index):
    index.add("helper", "1.0")
    index.add("core", "1.6", requires=["helper<2"])
    index.add("agent", "2.0", requires=["core"])
    sick.install(index.add("helper", "2.0"))
    (index.folder / "core/core-1.5-py3-none-any.whl").unlink()
    document = report("fix", "--python", sick.folder, "--static")
    (printed,) = problems(document)["requirement-conflict"]["fix"]["commands"]
    assert printed.endswith("'core<2'")
    assert {step["name"]: step["after"] for step in document["plan"]} == {"core": "1.6", "helper": "1.0"}


def test_a_plan_that_departs_from_the_printed_remedy_says_why(sick, index):
    (index.folder / "core/core-1.5-py3-none-any.whl").unlink()
    index.add("agent", "2.0", requires=["core"])
    diagnosis = examine(sick.python, Criteria(static=True))
    made = make_plan(diagnosis.snapshot, diagnosis.findings)
    assert [change.pin for change in made.changes] == ["agent==2.0"]
    (note,) = made.notes
    assert "installs agent>1.0 instead" in note.cause
    assert "core<2 cannot be installed" in note.cause.lower()


@pytest.mark.parametrize("remedy", [Remedy(reinstall=("core",)), Remedy(remove=("core",), option="x")], ids=str)
@pytest.mark.parametrize(
    "own",
    [
        {"from_index": False, "origin": "file:///home/me/dist/core-2.0-py3-none-any.whl"},
        {"from_index": False, "origin": "https://github.com/me/core/archive/main.zip"},
        {"from_index": False, "editable": True},
        {"version": "2.5.0a0+git1a2b3c4"},
        {"version": "2.5.0a0+872d972e41.nv24.08"},
    ],
    ids=str,
)
def test_no_remedy_touches_a_build_of_the_users_own(remedy, own):
    made = make_plan(snapshot(package("core", **own)), [Finding("error", "", "", repair("", remedy))], ["x"])
    assert made.changes == []
    assert "your own copy" in made.declined[0][1]


def test_a_publishers_wheel_is_not_the_users_own():
    torch = package("torch", "2.6.0+cu124", from_index=False, origin="https://download.pytorch.org/whl/cu124/t.whl")
    assert objection(snapshot(torch), {"torch": "2.6.0+cu126"}, chosen=False) is None


def test_a_package_rises_only_as_far_as_it_must(env, index):
    wheels = [index.add("core", version) for version in ("1.0", "1.5", "3.0")]
    assert plan(env.install(wheels[0], index.add("agent", "1.0", requires=["core>=1.2"]))) == {"core": "1.5"}


def test_a_stand_in_keeps_the_intruder_out(env, index):
    index.add("tensorflow", "1.14.0")
    index.add("helper", "1.0", requires=["tensorflow>=1"])
    env.install(index.add("tensorflow-gpu", "1.14.0"), index.add("agent", "1.0", requires=["helper"]))
    assert plan(env) == {"helper": "1.0"}


def test_only_and_skip_choose_findings(sick, index):
    index.add("extra", "1.0")
    sick.install(index.add("other", "1.0", requires=["extra"]))
    assert set(plan(sick)) == {"core", "extra"}
    assert (
        set(plan(sick, "--only", "requirement-missing"))
        == set(plan(sick, "--skip", "requirement-conflict"))
        == {"extra"}
    )


def test_a_choice_that_is_the_users_waits_for_them(env, index):
    for name, version in (("tensorflow", "2.3.0"), ("tensorflow-gpu", "1.14.0")):
        index.add(name, version, {"tensorflow/core.py": f"V = {version!r}\n"})
        env.install(name)
    assert plan(env) == {}
    assert report("fix", "--python", env.folder, "--static", "--apply", "--yes", "--choose", "tensorflow", status=0)[
        "applied"
    ]
    assert env.runs("from tensorflow.core import V; assert V == '2.3.0'")


@linux_only
def test_the_saved_script_makes_the_same_repair(sick, tmp_path, index, monkeypatch):
    from rldoctor.installers.uv import executable

    rldoctor("fix", "--python", sick.folder, "--script", "fix.sh", "--dockerfile", "lines")
    monkeypatch.setenv("PATH", str(tmp_path.joinpath(executable()).parent), prepend=":")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    subprocess.run(["sh", "fix.sh"], check=True, capture_output=True)
    assert sick.runs("import agent")
    assert (tmp_path / "lines").read_text().startswith("RUN uv pip install")


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="OpenCV 4.9 needs a numpy 1 wheel")
def test_real_opencv_under_numpy_2_is_named_repaired_and_restored(tmp_path):
    env = Environment(tmp_path / "env").install("numpy==2.0.0", "opencv-python-headless==4.9.0.80")
    before = contents(env.folder)
    assert list(problems(report("check", "--python", env.folder, status=1))) == ["numpy-abi-mismatch"]
    assert report("fix", "--python", env.folder, "--apply", "--yes", status=0)["repaired"] == ["numpy-abi-mismatch"]
    assert env.runs("import cv2")
    report("undo", "--python", env.folder, "--yes", status=0)
    assert contents(env.folder) == before


def test_the_users_own_copy_is_never_replaced(sick):
    (sick.site / "core-2.0.dist-info/direct_url.json").write_text(
        '{"url": "file:///mine", "dir_info": {"editable": true}}'
    )
    document = report("fix", "--python", sick.folder, "--static")
    assert document["plan"] == []
    assert "repair-not-planned" in problems(document)


def test_old_specifiers_and_pips_constraints_hold_and_a_projects_overrides_do_not(env, index, tmp_path, monkeypatch):
    wheels = [index.add("core", version) for version in ("1.0", "1.2", "1.5", "2.0")]
    env.install(wheels[-1], index.add("agent", "1.0", requires=["core (<2,>=1.1.*)"]))
    (tmp_path / "pyproject.toml").write_text('[tool.uv]\noverride-dependencies = ["core==1.0"]')
    assert plan(env) == {"core": "1.5"}
    (tmp_path / "limits.txt").write_text("core<1.5")
    monkeypatch.setenv("PIP_CONSTRAINT", "limits.txt")
    assert plan(env) == {"core": "1.2"}


def test_a_hand_edit_is_no_damage_and_is_mentioned_before_it_is_replaced(sick):
    (sick.site / "core/__init__.py").write_text("N = 2")
    assert list(problems(report("fix", "--python", sick.folder, "--static"))) == [
        "requirement-conflict",
        "edits-replaced",
    ]
