"""Real bundles, built from the package index and run by Pythons that have nothing of ours."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import asdict

import pytest
from support import ROOT, contents, linux_only, report, rldoctor
from support.environments import Environment

from rldoctor.base.errors import UsageError
from rldoctor.installers.uv import run_uv
from rldoctor.workflows.bundle import launcher
from rldoctor.workflows.bundle.building import MOST_BYTES
from rldoctor.workflows.bundle.node import describe_node
from rldoctor.workflows.bundle.requirements import declared_needs


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "a bundle é.pyz"
    assert report("bundle", "--output", path, status=0)["bytes"] == path.stat().st_size <= MOST_BYTES
    return path


def on_the_node(python, bundle, *arguments, **variables):
    """With no index to fall back on, and a temporary folder that the test can look into."""
    os.makedirs("temporary", exist_ok=True)
    variables = {**os.environ, "UV_OFFLINE": "1", "TMPDIR": os.path.abspath("temporary"), **variables}
    return subprocess.run([python, bundle, *arguments], capture_output=True, text=True, env=variables, timeout=900)


def statuses(document):
    return {step["name"]: step["status"] for step in document["steps"]}


@pytest.mark.parametrize(
    ("name", "platform"),
    [
        ("linux", "x86_64-manylinux_2_28"),
        ("Linux-arm64", "aarch64-manylinux_2_28"),
        ("linux-x86_64-glibc2.17", "x86_64-manylinux_2_17"),
        ("windows", "x86_64-pc-windows-msvc"),
        ("macos", "aarch64-apple-darwin"),
    ],
)
def test_platforms(name, platform):
    node = describe_node("3.12.4", name)
    assert (node.python, node.uv_platform) == ("3.12", platform)


@pytest.mark.parametrize(
    ("version", "name", "cause"),
    [("3.9", "linux", "3.10 or later"), ("py311", "linux", "not a Python"), ("3.11", "linux-sparc", "choose from")],
)
def test_a_node_that_cannot_be_served_is_refused(version, name, cause):
    with pytest.raises(UsageError, match=cause):
        describe_node(version, name)


def test_an_installed_copy_knows_its_needs_from_its_metadata():
    installed, cloned = declared_needs(None), declared_needs(ROOT)
    assert installed.trainer == cloned.trainer
    assert any(text.startswith("typer") for text in installed.doctor)
    assert not any(text.startswith(("uv", "torch", "gymnasium")) for text in installed.doctor + cloned.doctor)


@pytest.mark.parametrize("command", ["bundle", "accept"])
def test_a_file_of_the_users_is_not_replaced(tmp_path, command):
    (tmp_path / "mine").write_text("my own")
    assert rldoctor(command, "--output", "mine").returncode == 2
    assert (tmp_path / "mine").read_text() == "my own"


@linux_only
def test_a_driver_that_does_not_work_fails_the_acceptance_and_the_rest_still_runs(env, gpu):
    gpu(fault="mismatch")
    document = report("accept", "--python", env.folder, "--only=check,snapshot", "--output=results.tar.gz", status=1)
    assert statuses(document) == {"check": "failed", "snapshot": "passed", "nvml-trace": "failed"}
    with tarfile.open("results.tar.gz") as archive:
        assert "mismatch" in json.load(archive.extractfile("acceptance/check.json"))["findings"][0]["id"]


@pytest.mark.slow
@linux_only
def test_a_bundle_keeps_apart_from_the_node_and_leaves_only_its_archive(bundle, env, gpu, tmp_path):
    gpu()
    (tmp_path / "modules").mkdir()
    (tmp_path / "modules/typer.py").write_text("raise SystemExit('the node has a module of this name')")
    before = contents(env.folder)
    done = on_the_node(env.python, bundle, "--only=bench,snapshot,speed", "--format=json", PYTHONPATH="modules")
    document = json.loads(done.stdout)
    assert (done.returncode, document["device"]) == (1, "cuda")
    assert statuses(document) == {"snapshot": "passed", "bench": "failed", "speed": "failed", "nvml-trace": "passed"}
    with tarfile.open(document["archive"]) as archive:
        assert statuses(json.load(archive.extractfile("acceptance/summary.json"))) == statuses(document)
        assert json.loads(archive.extractfile("acceptance/nvml-trace.jsonl").readline())["name"] == "Tesla T4"
        snapshot = archive.extractfile("acceptance/snapshot.json").read()
    assert b"an env" in snapshot
    assert b"pydantic" not in snapshot
    assert contents(env.folder) == before
    assert os.listdir("temporary") == []


def test_the_wrong_python_is_told_which_bundle_to_build():
    with zipfile.ZipFile("other.pyz", "w") as other:
        other.write(launcher.__file__, "__main__.py")
        other.writestr("bundle.json", json.dumps(asdict(describe_node("3.99", None))))
    done = on_the_node(sys.executable, "other.pyz")
    assert done.returncode == 2
    assert "for Python 3.99" in done.stderr
    assert f"rldoctor bundle --python-version 3.{sys.version_info.minor} --platform " in done.stderr


@pytest.mark.slow
def test_the_whole_acceptance_passes_in_a_python_that_has_only_jax(bundle, env):
    env.install("jax", deps=True)
    before = contents(env.folder)
    document = json.loads(on_the_node(env.python, bundle, "--device=cpu", "--format=json").stdout)
    passed = [name for name, status in statuses(document).items() if status == "passed"]
    assert passed[:6] == ["check", "snapshot", "bench-jax", "watch", "resume", "speed"]
    assert statuses(document)["gpu-tests"] == "skipped"
    assert contents(env.folder) == before


@pytest.mark.slow
def test_an_installed_wheel_builds_a_bundle_and_says_what_it_lacks(env, tmp_path):
    copy = f"mkdir copy && git -C '{ROOT}' ls-files -co --exclude-standard | tar -C '{ROOT}' -cT - | tar -xC copy"
    subprocess.run(copy, shell=True, check=True)
    run_uv(["build", "--quiet", "--wheel", str(tmp_path / "copy")])
    home = Environment(tmp_path / "home").install(next(tmp_path.glob("copy/dist/*.whl")), deps=True)
    built = subprocess.run([home.python, "-m", "rldoctor", "bundle", "--format=json"], capture_output=True, check=True)
    assert [finding["id"] for finding in json.loads(built.stdout)["findings"]] == ["bundle-without-source"]
    checked = json.loads(on_the_node(env.python, "rldoctor.pyz", "check", "--format=json").stdout)
    assert checked["python"]["executable"] == env.python
    env.install("jax", deps=True)
    done = on_the_node(env.python, "rldoctor.pyz", "--only=gpu-tests,speed", "--device=cpu", "--format=json")
    assert [statuses(json.loads(done.stdout))[name] for name in ("gpu-tests", "speed")] == ["skipped", "skipped"]
