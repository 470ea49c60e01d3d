"""`setup` on freshly cloned projects, with real git, real uv and an index that has a history."""

import shlex
import shutil
import subprocess
from datetime import date
from pathlib import Path

import pytest
from support import RLDOCTOR, contents, eventually, linux_only, problems, report, rldoctor
from support.drift import publish
from support.environments import Environment

from rldoctor import api
from rldoctor.base.text.reading import peek
from rldoctor.workflows.setup.index import provides

pytestmark = pytest.mark.uv_messages

TRAIN = "import agent\nagent.train()\n"
RUN = ("--yes", "--run", "python train.py")


def git_status(folder):
    return subprocess.run(["git", "status", "--short"], cwd=folder, capture_output=True, text=True).stdout


def test_unpinned_packages_come_from_the_project_s_time(clone):
    paper = clone()
    document = report("setup", paper, *RUN, status=0)
    assert (document["date"], document["packages"]["core"], document["repairs"]) == ("2022-06-01", "1.3", [])
    assert subprocess.run([paper.absolute() / ".venv/bin/python", "train.py"], cwd=paper).returncode == 0
    assert git_status(paper) == ""


def test_a_failure_is_handed_to_the_search(clone):
    document = report("setup", clone("2025-01-01"), *RUN, status=0)
    assert (document["packages"]["core"], [step["name"] for step in document["repairs"]]) == ("1.3", ["core"])


BUILD_BACKEND = """
import zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    metadata = "Metadata-Version: 2.1\\nName: paper\\nVersion: 1\\nRequires-Dist: agent\\nRequires-Dist: core (>=2)\\n"
    metadata += "Requires-Dist: bystander (>=1.*)\\n"  # as old projects spell it
    with zipfile.ZipFile(f"{folder}/paper-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("paper-1.dist-info/METADATA", metadata)
        wheel.writestr("paper-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("paper-1.dist-info/RECORD", "")
    return "paper-1-py3-none-any.whl"
"""


def test_an_installed_project_s_own_bound_gives_way_if_it_is_the_fault(clone):
    paper = clone("2025-01-01", needs=["agent", "core>=2"], **{"backend.py": BUILD_BACKEND})
    with (paper / "pyproject.toml").open("a") as file:
        file.write(
            '[project.scripts]\n[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        )
    document = report("setup", paper, *RUN, status=0)
    assert (document["packages"]["paper"], document["packages"]["core"]) == ("1", "1.3")
    assert [each["packages"] for each in document["findings"] if each["id"] == "setup-departure"] == [["core"]]
    [metadata] = (paper / ".venv").rglob("paper-1.dist-info/METADATA")
    assert "core (>=2)" in metadata.read_text()


def test_an_undeclared_import_counts_only_if_the_wheel_provides_it(clone, index):
    index.add("impostor", "1.0", {"something_else.py": ""}, day="2020-01-01")
    paper = clone(needs=[], train="import agent, impostor\n")
    document = report("setup", paper, *RUN, status=1)
    assert ("agent" in document["packages"], "impostor" in document["packages"]) == (True, False)
    assert "inferred" in rldoctor("setup", paper, "--plan").stdout


def test_nothing_is_built_or_run_without_consent(clone):
    paper = clone(train="open('ran', 'w')\n", **{"README.md": "```\ntouch ran && pip install agent\n```\n"})
    before = contents(paper)
    assert api.setup(paper, run="python train.py", plan=True).ok
    assert rldoctor("setup", paper, "--run", "python train.py").returncode == 2
    assert contents(paper) == before


def test_an_existing_environment_is_never_changed(clone):
    paper = clone()
    before = contents(Environment(paper.absolute() / ".venv").folder)
    done = rldoctor("setup", paper, *RUN)
    assert (done.returncode, "exists already" in done.stderr) == (2, True)
    assert contents(paper.absolute() / ".venv") == before


def test_a_failure_leaves_nothing_that_looks_finished(clone):
    paper = clone(train="import agent\nprint(undefined)\n")
    document = report("setup", paper, *RUN, status=1)
    assert (document["ready"], document["stage"], (paper / ".venv").exists()) == (False, "proving", False)
    assert "program-failed" in problems(document)


def test_after_a_kill_the_next_setup_carries_on(clone):
    paper = clone(train="import time\ntime.sleep(2)\n")
    with subprocess.Popen([*RLDOCTOR, "setup", paper, *RUN], stderr=subprocess.DEVNULL) as doctor:
        eventually(lambda: "proving" in peek(paper / ".venv.unfinished/rldoctor-setup.txt"))
        doctor.kill()
    assert not (paper / ".venv").exists()
    assert "was proving here" in (paper / ".venv.unfinished/rldoctor-setup.txt").read_text()
    assert (api.setup(paper, run="python train.py").ok, (paper / ".venv.unfinished").exists()) == (True, False)


def test_the_lock_makes_the_same_environment_again(clone, tmp_path):
    report("setup", clone("2025-01-01"), *RUN, "--lock", "lock.txt", "--dockerfile", "Dockerfile", status=0)
    again = Environment(tmp_path / "again").install("-r", tmp_path / "lock.txt", deps=True)
    assert again.runs("import agent; agent.train()")
    assert "core==1.3" in Path("Dockerfile").read_text()


def test_a_pin_that_the_index_lacks_is_moved_and_that_is_said(clone):
    document = report("setup", clone(needs=["agent", "core==1.1.5"]), *RUN, status=0)
    assert document["packages"]["core"] == "1.2"
    assert any("core==1.1.5" in each["title"] + each["cause"] for each in document["findings"])


def test_no_licence_is_accepted_for_the_user(clone, index):
    publish(index, "autorom-accept-rom-license", "1.0", day="2020-01-01")
    publish(index, "arcade", "1.0", requires=["autorom-accept-rom-license"], day="2020-01-01")
    assert "autorom-accept-rom-license" not in report("setup", clone(needs=["agent", "arcade"]), *RUN)["packages"]


@pytest.fixture
def torches(index):
    """Stand-ins under torch's real version numbers, by which the tables know each build."""
    for torch, vision in [("2.5.1", "0.20.1"), ("2.6.0", "0.21.0"), ("2.7.0", "0.22.0"), ("2.8.0", "0.23.0")]:
        publish(index, "torch", torch, day="2021-01-01")
        publish(index, "torchvision", vision, requires=[f"torch=={torch}"], day="2021-01-01")


def test_torch_moves_up_as_little_as_the_card_needs_with_its_companion(clone, torches):
    paper = clone(needs=["torch==2.5.1", "torchvision==0.20.1"], train="import torch\n")
    kept = report("setup", paper, *RUN, "--prefix", "t4", "--gpu", "Tesla T4", "--driver", "570.86")
    raised = report("setup", paper, *RUN, "--gpu", "RTX 5090", "--driver", "570.86")
    assert kept["packages"]["torch"] == "2.5.1"
    assert (raised["packages"]["torch"], raised["packages"]["torchvision"]) == ("2.8.0", "0.23.0")
    assert any("has no build for" in each["cause"] for each in raised["findings"])


def test_where_nothing_can_use_the_card_the_cpu_is_offered(clone, index):
    publish(index, "torch", "2.5.1", day="2021-01-01")
    paper = clone(needs=["torch==2.5.1"], train="import torch\n")
    refusal = problems(report("setup", paper, *RUN, "--gpu", "RTX 5090", "--driver", "570.86", status=1))
    offered = shlex.split(refusal["setup-no-gpu-build"]["fix"]["commands"][0])[1:]
    assert report(*offered, "--yes")["packages"]["torch"] == "2.5.1"


def test_a_jaxlib_that_the_index_has_deleted_comes_from_jax_s_archive(clone, index, tmp_path):
    archive, wheel = tmp_path / "archive", publish(index, "jaxlib", "0.3.10")
    archive.mkdir()
    wheel.rename(archive / wheel.name)
    publish(index, "jaxlib", "0.4.20", day="2023-11-01")
    paper = clone(needs=["jaxlib==0.3.10"], train="import jaxlib\n")
    document = report("setup", paper, *RUN, env={"RLDOCTOR_JAX_ARCHIVE": archive.as_uri()}, status=0)
    assert document["packages"]["jaxlib"] == "0.3.10"


@pytest.mark.parametrize(("file", "is_taken"), [("debugger/__init__.py", True), ("tests/debugger.py", False)])
def test_a_source_archive_is_looked_into_without_running_it(clone, index, tmp_path, file, is_taken):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')".encode()
    index.add_source("debugger", "1.0", {"PKG-INFO": b"Name: debugger\n", "setup.py": script, file: b""}, "2020-01-01")
    assert provides("debugger", "debugger", "3.11", date(2022, 1, 1)) == is_taken
    assert not (tmp_path / "ran").exists()


@linux_only
@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")
def test_a_machine_with_no_screen_still_gets_its_environment(clone, index, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    refusal = """raise RuntimeError('pyglet.canvas.xlib.NoSuchDisplayException: Cannot connect to "None"')"""
    publish(index, "viewer", "1.0", f"import os\nif not os.environ.get('DISPLAY'):\n    {refusal}\n", day="2020-01-01")
    paper = clone(needs=["viewer"], train="import viewer\n")
    document = report("setup", paper, "--yes", "--run", "python train.py", status=0)
    (needed,) = [each for each in document["findings"] if each["id"] == "cure-is-yours"]
    assert needed["fix"]["commands"][0].startswith("xvfb-run")
