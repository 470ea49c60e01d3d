"""The search finds the smallest cure of faults that no table knows, with real uv and a real index."""

import pytest
from support import contents, problems, rldoctor
from support.drift import CORES, OLD_CORE, moved, publish, publish_history, with_run, write_script

from rldoctor import api

pytestmark = pytest.mark.uv_messages


def test_only_the_callee_goes_back_and_no_further_than_it_must(drifted):
    sick = contents(drifted.folder)
    planned = with_run("fix", drifted, status=1)
    assert (moved(planned), contents(drifted.folder)) == ({"core": "1.3"}, sick)

    done = rldoctor("fix", "--python", drifted.folder, "--run", "python train.py", "--apply", "--yes")
    said = " ".join(done.stdout.split())
    assert (done.returncode, drifted.runs("import train")) == (0, True), done.stdout + done.stderr
    assert "uses core.step, and core 2.1 does not have it. The newest core that works is 1.3." in said
    assert "An earlier search found this; confirming it took 1 trial" in said

    assert with_run("fix", drifted, "--apply", "--yes", status=0)["applied"] is False
    assert (api.undo(drifted.folder).ok, contents(drifted.folder)) == (True, sick)


def test_a_remembered_cure_that_no_longer_works_is_not_believed(drifted):
    with_run("fix", drifted)
    refusing = "from importlib.metadata import version\nassert version('core') != '1.3'\n"
    write_script(f"import agent\nagent.train()\n{refusing}")
    again = with_run("fix", drifted)
    assert (moved(again), again["search"]["recalled"]) == ({"core": "1.2"}, False)


def test_the_python_api_searches_too(drifted):
    assert not api.check(drifted.folder, run="python train.py").ok
    assert api.fix(drifted.folder, run="python train.py", apply=True).ok
    assert api.check(drifted.folder, run="python train.py").ok


def test_an_index_with_no_dates_is_searched_by_the_order_of_versions(env, index):
    publish_history(index, dated=False)
    write_script()
    done = rldoctor("fix", "--python", env.install("agent", deps=True).folder, "--run", "python train.py")
    said = " ".join(done.stdout.split())
    assert "The newest core that works is 1.3." in said
    assert "the order of versions was used" in said


def test_stacked_faults_are_cured_in_one_repair(drifted, index):
    publish(index, "plots", "1.0", "def draw(): pass\n", day="2020-01-01")
    publish(index, "plots", "2.0", day="2024-01-01")
    write_script("import agent, plots\nagent.train()\nplots.draw()\n")
    assert moved(with_run("fix", drifted.install("plots"))) == {"core": "1.3", "plots": "1.0"}


def test_a_package_that_used_to_come_along_is_added_and_nothing_goes_back(env, index):
    publish(index, "helper", "1.0", day="2020-01-01")
    publish(index, "core", "1.0", requires=["helper"], day="2020-06-01")
    publish(index, "core", "2.0", day="2024-01-01")
    publish(index, "agent", "1.0", "import core, helper\n", ["core"], "2021-01-01")
    write_script("import agent\n")
    assert moved(with_run("fix", env.install("agent", deps=True))) == {"helper": "1.0"}


def test_a_missing_extra_is_installed_whole(env, index):
    for name in ("tables", "tensors"):
        publish(index, name, "1.0", day="2020-01-01")
    files = {"farm/__init__.py": "", "farm/learn.py": "import tables\nimport tensors\n"}
    index.add("farm", "1.0", files, [f'{name}; extra == "learn"' for name in ("tables", "tensors")], "2021-01-01")
    write_script("import farm.learn\n")
    document = with_run("fix", env.install("farm"))
    assert (moved(document), len(document["search"]["trials"])) == ({"tables": "1.0", "tensors": "1.0"}, 1)


def test_a_caller_that_is_too_new_for_its_callee_is_matched(env, index):
    publish_history(index)
    publish(index, "agent", "2.0", "import core\ncore.advance()\n", ["core"], "2023-06-01")
    write_script("import agent\n")
    assert moved(with_run("fix", env.install("core==1.1", "agent==2.0"))) == {"core": "2.0"}


def test_a_script_written_for_an_old_release_gets_it(env, index):
    publish_history(index)
    write_script("import core\ncore.step()\n")
    assert moved(with_run("fix", env.install("core"))) == {"core": "1.3"}


def test_a_release_that_only_the_tools_of_its_day_can_build_is_used(env, index):
    wheel = publish(index, "core", "1.0", OLD_CORE)
    archive = {
        "pyproject.toml": b'[build-system]\nrequires = ["maker"]\nbuild-backend = "maker"\n',
        wheel.name: wheel.read_bytes(),
    }
    wheel.unlink()
    index.add_source("core", "1.0", archive, "2024-01-01")
    publish(index, "core", "2.0", CORES["2.0"][1], day="2025-06-01")
    copying = f"import shutil\ndef build_wheel(to, *_, **__):\n    shutil.copy({wheel.name!r}, to)\n    return {wheel.name!r}\n"  # noqa: E501
    publish(index, "maker", "1.0", copying, day="2020-01-01")
    publish(index, "maker", "2.0", "raise SystemExit('that way of building is gone')\n", day="2026-06-01")
    write_script("import core\ncore.step()\n")
    assert moved(with_run("fix", env.install("core"), "--apply", "--yes", status=0)) == {"core": "1.0"}


def test_a_package_is_never_installed_for_its_name_alone(env, index):
    publish(index, "utils", "1.0", day="2020-01-01")
    write_script("import utils\n")
    document = with_run("fix", env, "--apply", "--yes", status=1)
    assert (moved(document), "undeclared-import" in problems(document)) == ({}, True)


def test_the_package_behind_the_failing_line_is_tried_first(env, index):
    publish_history(index)
    publish(index, "sim", "1.0", "class Env:\n    def step(self): return 1, 2\n", day="2020-01-01")
    publish(index, "sim", "2.0", "class Env:\n    def step(self): return 1, 2, 3\n", day="2023-01-01")
    write_script("import core, sim\nenv = sim.Env()\nreward, done = env.step()\n")
    trials = with_run("fix", env.install("core", "sim"))["search"]["trials"]
    assert {name for trial in trials for name in trial["changes"]} == {"sim"}


def test_an_optional_package_that_the_failing_one_did_without_is_tried(env, index):
    film = (
        "try:\n    import decoy\nexcept ImportError:\n    pass\n"
        "def write():\n    try:\n        import encoder\n    except ImportError:\n        bytes(None)\n"
    )
    publish(index, "film", "1.0", film, ["encoder; extra == 'video'", "decoy; extra == 'other'"])
    for name in ("encoder", "decoy"):
        publish(index, name, "1.0")
    write_script("import film\nfilm.write()\n")
    document = with_run("fix", env.install("film"), "--static")
    assert [trial["changes"] for trial in document["search"]["trials"]] == [{}, {"encoder": "1.0"}]
    assert "looked for the optional encoder," in document["findings"][0]["cause"]


def test_a_part_that_a_library_swallowed_the_lack_of_is_brought_back(env, index):
    index.add("clips", "1.0", {"clips/__init__.py": "", "clips/editor.py": ""})
    index.add("clips", "2.0", {"clips/__init__.py": ""})
    board = "def video():\n    try:\n        import clips.editor\n    except ImportError:\n"
    publish(index, "board", "1.0", board + "        print('no clips.editor')\n        {}['video']\n")
    write_script("import board\nboard.video()\n")
    assert moved(with_run("fix", env.install("board", "clips"), "--static")) == {"clips": "1.0"}


def test_a_package_that_only_dragged_the_cure_along_stays(env, index):
    for version, day in (("1.0", "2020-01-01"), ("2.0", "2024-01-01")):
        publish(index, "arrays", version, "def check(works):\n    works or bytes(None)\n", day=day)
        needs = [f"arrays>={version}"]
        publish(index, "clips", version, f"WORKS = {version == '1.0'}\n", needs, day)
    publish(
        index, "board", "1.0", "import arrays\ncheck = lambda works: arrays.check(works)\n", ["arrays"], "2021-01-01"
    )
    write_script("import board, clips\nboard.check(clips.WORKS)\n")
    assert moved(with_run("fix", env.install("board", "clips", deps=True), "--static")) == {"clips": "1.0"}
