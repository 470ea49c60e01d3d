"""The system's and conda's packages are proved in a trial before anything is installed."""

import ctypes.util
import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest
from support import contents, linux_only
from support.drift import moved, publish, with_run, write_script

from rldoctor.diagnose.collect.snapshot import take_snapshot
from rldoctor.model.failure import Command
from rldoctor.model.findings import Remedy
from rldoctor.repair.plan import Plan
from rldoctor.repair.search.scratch import Scratch

pytestmark = linux_only
VIEWER = "import ctypes\nctypes.CDLL('libglfw.so.3')\n"
CONTROL = "Package: libglfw3\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: a stand-in\n"


@pytest.fixture
def apt(tmp_path, monkeypatch):
    """The real apt with no lists, as in an image, and with one source that has a real package."""
    if not shutil.which("dpkg-deb") or not shutil.which("gcc") or ctypes.util.find_library("glfw"):
        pytest.skip("needs apt and gcc, and a system without GLFW")
    folder = tmp_path / "apt"
    for name in ("package/DEBIAN", "package/usr/lib", "source", "lists/partial", "none"):
        (folder / name).mkdir(parents=True)
    (folder / "package/DEBIAN/control").write_text(CONTROL)
    library, archive = folder / "package/usr/lib/libglfw.so.3", folder / "source/libglfw3.deb"
    subprocess.run(["gcc", "-shared", "-xc", "-", "-o", library], input=b"int glfwInit;", check=True)
    subprocess.run(["dpkg-deb", "--build", folder / "package", archive], check=True, capture_output=True)
    data = archive.read_bytes()
    listing = f"Filename: ./libglfw3.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    (folder / "source/Packages").write_text(CONTROL + listing)
    (folder / "sources.list").write_text(f"deb [trusted=yes] copy:{folder}/source ./\n")
    (folder / "apt.conf").write_text(
        f'Dir::Etc::sourcelist "{folder}/sources.list"; Dir::Etc::sourceparts "{folder}/none";'
        f'Dir::State::Lists "{folder}/lists"; APT::Sandbox::User "root";'
        f'APT::Update::Post-Invoke {{"touch {folder}/hook";}};'
    )
    monkeypatch.setenv("APT_CONFIG", str(folder / "apt.conf"))
    return folder


def test_a_system_library_is_proved_without_being_installed(apt, env, index):
    publish(index, "viewer", "1.0", VIEWER)
    write_script("import viewer\n")
    before = contents(apt)
    document = with_run("fix", env.install("viewer"), "--static")
    assert [(trial["system"], trial["works"]) for trial in document["search"]["trials"]][-1] == (["libglfw3"], True)
    assert moved(document) == {"libglfw3": None}
    assert contents(apt) == before
    assert not env.runs("import viewer")


def test_the_search_goes_on_past_a_system_library(apt, drifted, index):
    publish(index, "viewer", "1.0", VIEWER)
    write_script("import viewer, agent\nagent.train()\n")
    assert moved(with_run("fix", drifted.install("viewer"), "--static")) == {"libglfw3": None, "core": "1.3"}


def test_a_library_that_cannot_be_fetched_is_still_planned(apt, env, index):
    (apt / "source/libglfw3.deb").unlink()
    publish(index, "viewer", "1.0", VIEWER)
    write_script("import viewer\n")
    document = with_run("fix", env.install("viewer"), "--static")
    assert (document["search"]["cured"], moved(document)) == (False, {"libglfw3": None})


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_a_conda_package_comes_into_the_scratch_environment_alone(tmp_path):
    prefix = tmp_path / "conda"
    create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.11"]
    subprocess.run(create, check=True, capture_output=True)
    before = contents(prefix)
    (tmp_path / "scratch").mkdir()
    scratch = Scratch(take_snapshot(str(prefix / "bin/python"), live=False), tmp_path / "scratch")
    command = Command(("python", "-c", "import ctypes, six; ctypes.CDLL('libyaml-0.so.2')"), 60, str(Path.cwd()))
    scratch.take_on(Plan(Remedy(conda=("yaml", "six"))))
    assert scratch.run(command).works
    scratch.take_on(Plan())
    assert not scratch.run(command).works
    assert contents(prefix) == before
