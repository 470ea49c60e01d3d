"""The commands that conda, uv and the system's package manager are given."""

import subprocess
from pathlib import Path

import pytest
from support import linux_only, report
from support.snapshots import package, snapshot

from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.installers.conda import Conda
from rldoctor.installers.cures import with_commands
from rldoctor.installers.system import System
from rldoctor.installers.uv import executable
from rldoctor.model.findings import Finding, Remedy, repair
from rldoctor.model.snapshot import CondaPackage
from rldoctor.repair.plan import Change, Plan, make_plan
from rldoctor.repair.script import as_script


def test_conda_reinstalls_apart_from_its_upgrades():
    saved = snapshot(conda=[CondaPackage("six", "1.0"), CondaPackage("libstdcxx", "9")])
    again, upgrade = Conda(saved, ["libstdcxx>9", "six==1.0"]).commands()
    assert again[-2:] == ["--force-reinstall", "six==1.0"]
    assert upgrade[-1] == "libstdcxx>9"
    assert "--force-reinstall" not in upgrade


def test_conda_is_given_its_own_name_and_version():
    torch = package("torch", "2.4.1.post300", installer="conda")
    saved = snapshot(torch, conda=[CondaPackage("pytorch", "2.4.1", distribution="torch")])
    damaged = Finding("error", "", "", repair("", Remedy(reinstall=("torch",))))
    assert make_plan(saved, [damaged]).conda_specs == ["pytorch==2.4.1"]


def test_a_script_lets_uv_look_past_the_first_index():
    plan = Plan(Remedy(torch_variant="cu126"), [Change("torch", None, "2.6.0+cu126", "")])
    assert "unsafe-best-match" in as_script(plan, snapshot())
    assert "unsafe-best-match" not in as_script(plan, snapshot(package("pip")))


@linux_only
def test_apt_is_given_the_name_that_its_release_uses(tmp_path, monkeypatch):
    programs = {"apt-cache": '[ "$2" = libasound2t64 ] && echo "Package: $2"', "apt-get": 'echo "$@" > asked'}
    for name, line in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    System("apt", ["libasound2", "libsm6"]).run(say=lambda text: None)
    assert (tmp_path / "asked").read_text().split()[-2:] == ["libasound2t64", "libsm6"]


def cure(saved, **remedy):
    return with_commands(Finding("error", "", "", repair("", Remedy(**remedy))), saved).fix.commands


def test_the_cure_for_a_build_from_pytorchs_index_names_that_index():
    (line,) = cure(snapshot(package("torch", "2.6.0+cu126"), package("pip")), reinstall=("torch",))
    assert "--extra-index-url https://download.pytorch.org/whl/cu126 " in line
    assert line.endswith("--no-deps --force-reinstall torch==2.6.0+cu126")


def test_the_cure_for_condas_package_is_condas_command():
    saved = snapshot(package("six", "1.0", installer="conda"), conda=[CondaPackage("six", "1.0", "conda-forge", "six")])
    (line,) = cure(saved, reinstall=("six",))
    assert line.startswith("conda install")
    assert line.endswith("--channel conda-forge --override-channels --force-reinstall six==1.0")


@linux_only
@pytest.mark.parametrize("source", ["finding", "plan"])
def test_the_commands_in_a_report_cure_from_any_shell(source, sick, index, monkeypatch):
    if source == "plan":
        commands = report("fix", "--python", sick.folder, "--static")["commands"]
    else:
        diagnosis = examine(sick.python, Criteria(static=True))
        commands = cure(diagnosis.snapshot, **vars(diagnosis.findings[0].fix.remedies[0]))
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("PATH", str(Path(executable()).parent), prepend=":")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    subprocess.run(" && ".join(commands), shell=True, check=True, capture_output=True)
    assert sick.runs("import agent")


@linux_only
def test_pixi_fetches_a_conda_where_there_is_none(tmp_path, monkeypatch):
    (tmp_path / "pixi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("MAMBA_EXE", "CONDA_EXE"):
        monkeypatch.delenv(name, raising=False)
    assert f"{tmp_path}/pixi exec micromamba install" in as_script(Plan(Remedy(conda=("six",))), snapshot())
