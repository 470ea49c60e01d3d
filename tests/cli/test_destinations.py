"""We overwrite only what we wrote, and know before the work starts that the result can be written."""

import json
import os
import subprocess

import pytest
from support import RLDOCTOR, contents, linux_only, rldoctor

MACHINE = ("--gpu", "T4", "--driver", "535.104.05")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("fix", "--dockerfile", "mine"), "did not write"),
        (("fix", "--script", "link"), "did not write"),
        (("fix", "--script", "new", "--output", "./new"), "both name"),
        (("recommend", "torch", "--format=dockerfile", "-o", "Dockerfile"), "did not write"),
        (("explain", "mine", "-o", "link"), "inputs"),
        (("check", "--snapshot", "mine", "-o", "mine"), "inputs"),
        (("check", "--run", "python 'mine'", "-o", "mine"), "inputs"),
        (("check", "--offline", "--file", "outer.txt", *MACHINE, "--format=json", "-o", "mine"), "inputs"),
        (("matrix", "export", "mine", "-o", "mine"), "inputs"),
        (("watch", "-o", "mine", "--", "python", "--config=mine"), "inputs"),
        (("watch", "-o", "absent/report", "--", "touch", "ran"), "cannot write"),
        (("snapshot", "-o", "."), "folder"),
    ],
)
@linux_only
def test_a_bad_destination_is_refused_and_nothing_changes(arguments, said, tmp_path):
    for name, text in {"mine": "six==1.16.0\n", "Dockerfile": "FROM scratch\n", "outer.txt": "-r mine\n"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to("mine")
    before, done = contents(tmp_path), rldoctor(*arguments)
    assert (done.returncode, said in done.stderr, contents(tmp_path)) == (2, True, before), done.stderr


def test_a_log_on_standard_input_is_an_input(tmp_path):
    (tmp_path / "log").write_text("mine")
    with (tmp_path / "log").open() as log:
        done = rldoctor("explain", "-o", "log", input=None, stdin=log)
    assert (done.returncode, (tmp_path / "log").read_text()) == (2, "mine")


def test_a_report_is_replaced_and_keeps_its_mode(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("the last report")
    path.chmod(0o600)
    mode = path.stat().st_mode
    assert rldoctor("explain", "driver-too-old", "--format=json", "-o", path).returncode == 0
    assert (json.loads(path.read_text())["schema"], path.stat().st_mode) == (1, mode)


def test_a_script_is_replaced_until_it_is_edited(env, tmp_path):
    def save():
        return rldoctor("fix", "--static", "--python", env.folder, "--script", "fix.sh").returncode

    assert (save(), save()) == (0, 0)
    edited = (tmp_path / "fix.sh").read_text().replace("set -eu", "set -eux")
    (tmp_path / "fix.sh").write_text(edited)
    assert (save(), (tmp_path / "fix.sh").read_text()) == (2, edited)


@linux_only
def test_standard_output_as_a_destination_is_added_to(env, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run(
            [*RLDOCTOR, "fix", "--static", "--python", env.folder, "--script=/dev/stdout"], stdout=log, check=True
        )
    assert (tmp_path / "log").read_text().startswith("earlier\n#!/bin/sh\n")


@linux_only
@pytest.mark.parametrize("format", ["text", "json"])
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-", ""], ids=["full", "closed", "no reader"])
def test_a_standard_output_that_takes_nothing_is_one_line_and_status_2(format, redirection):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *RLDOCTOR, "explain", "driver-too-old", "--format", format]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr.count("\n"), "standard output" in done.stderr) == (2, 1, True), done.stderr
