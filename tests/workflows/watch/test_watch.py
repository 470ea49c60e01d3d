"""The watch command, as a shell uses it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RLDOCTOR, eventually, linux_only, report, rldoctor
from support.driver.load import Client, Moment, as_text, in_container, put
from support.driver.machines import MACHINES

from rldoctor.diagnose.trial.command import parse_command
from rldoctor.workflows.watch.offer import fix_line

pytestmark = linux_only
WATCH = shlex.join([*RLDOCTOR, "watch", "--"])
PID = 987_654  # stands for the id of a process that has not started yet


def bash(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=300)


def desktop_with_a_job():
    (desktop, *_) = MACHINES["windows-rtx-2080-610"].idle()
    return Moment(90, (*desktop.clients, Client(PID, 90, memory_mib=None)), used_mib=2000)


@pytest.mark.parametrize(
    ("moment", "state"),
    [
        pytest.param(Moment(), "unused", id="unused"),
        pytest.param(desktop_with_a_job(), "busy", id="on a Windows desktop"),
        pytest.param(in_container(Moment(90, (Client(PID, 90),)), {PID}), "busy", id="in a container"),
    ],
)
def test_it_follows_a_grandchild(card, moment, state):
    card()
    inner = f'echo "{as_text([moment]).replace(f" {PID} ", " $$ ")}" > new; mv new "$SIM_LOAD"; sleep 3'
    document = json.loads(rldoctor("watch", "--format", "json", "--", "sh", "-c", 'sh -c "$0"; :', inner).stdout)
    assert (document["state"], [finding["id"] for finding in document["findings"]]) == (state, [f"watch-{state}"])


def test_it_attaches_to_a_running_process(card):
    put(card(), Moment(70, (Client(os.getpid(), 70),)))
    assert report("watch", "--pid", os.getpid(), "--duration", "2s", status=0)["state"] == "busy"


def test_it_passes_input_output_and_status_and_explains_a_failure():
    code = (
        "import sys; print(input()); print('ImportError: libGL.so.1: cannot open shared object file', "
        "file=sys.stderr); sys.exit(7)"
    )
    done = rldoctor("watch", "--", sys.executable, "-c", code, input="hello\n")
    assert (done.returncode, done.stdout) == (7, "hello\n")
    assert done.stderr.startswith("ImportError")
    assert "libgl1" in done.stderr
    *start, line, flag, python = shlex.split(done.stderr.splitlines()[-1])
    assert (start, flag, python) == (["rldoctor", "fix", "--run"], "--python", sys.executable)
    assert shlex.split(line) == [sys.executable, "-c", code]


def test_the_offer_survives_a_real_shell():
    command = ["./train", "a b", "$HOME", "`id`", "it's", '"q"', "back\\slash", "!!", "", "*", "é;#"]
    printed = bash(f'rldoctor() {{ printf %s "$3"; }}; {fix_line(command)}').stdout
    assert list(parse_command(printed).words) == command
    assert fix_line(["python", "train.py"]) == 'rldoctor fix --run "python train.py"'


@given(st.lists(st.text(st.sampled_from("ab '\"$\\!`*\n-=")), max_size=4))
def test_the_offer_gives_back_the_same_words(arguments):
    assert shlex.split(shlex.split(fix_line(["train", *arguments]))[3]) == ["train", *arguments]


def test_it_passes_signals_and_offers_no_repair_for_a_stop():
    command = [*RLDOCTOR, "watch", "--", "sh", "-c", "echo up; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        said = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert b"fix --run" not in said


def test_inherited_descriptors_reach_the_command_and_none_of_ours(tmp_path):
    script = "cat $0; echo kept >&7; ls /proc/$$/fd"
    done = bash(f"{WATCH} sh -c '{script}' <(echo config) 7>log")
    assert done.stdout == bash(f"sh -c '{script}' <(echo config) 7>plain").stdout
    assert done.stdout.startswith("config")
    assert (tmp_path / "log").read_text() == "kept\n"


def test_a_worker_outlives_the_command_and_is_still_heard(tmp_path):
    worker = "(while [ ! -e go ]; do sleep 0.05; done; echo late >&2; touch done) &"
    try:
        assert bash(f"{WATCH} sh -c '{worker}' >/dev/null 2>log").returncode == 0
    finally:
        (tmp_path / "go").touch()
    eventually(lambda: (tmp_path / "done").exists() and (tmp_path / "log").read_text().endswith("late\n"))


def test_a_slow_reader_gets_all_of_it_before_the_report(tmp_path):
    script = "head -c 100000 /dev/zero | tr '\\0' x >&2; echo END >&2; touch ended"
    reader = "until [ -e ended ]; do sleep 0.05; done; sleep 3; cat"
    done = bash(f"{WATCH} sh -c {shlex.quote(script)} 2>&1 >/dev/null | ({reader})")
    assert done.stdout.startswith("x" * 100_000 + "END\n")


def test_two_streams_in_one_log_keep_their_order():
    done = bash(f"{WATCH} sh -c 'for n in $(seq 300); do echo $n; echo $n >&2; done' 2>&1")
    assert done.stdout.split()[:600] == [str(n) for n in range(1, 301) for _ in range(2)]


def test_a_reader_that_leaves_ends_the_command_as_it_would_have():
    assert bash(f"{WATCH} yes 2>&1 | head -1; echo ${{PIPESTATUS[0]}}").stdout == f"y\n{128 + signal.SIGPIPE}\n"


def test_a_terminal_stays_a_terminal():
    ours, theirs = os.openpty()
    command = [*RLDOCTOR, "watch", "--", "sh", "-c", "test -t 2 && echo a terminal >&2"]
    with subprocess.Popen(command, stderr=theirs) as process, open(ours, "rb", buffering=0) as screen:
        assert screen.readline() == b"a terminal\r\n"
        assert process.wait() == 0
    os.close(theirs)


@pytest.mark.parametrize("to_the_whole_job", [True, False])
def test_each_signal_reaches_the_command_once(to_the_whole_job):
    program = (
        "import os, select, signal\n"
        "signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'saved\\n'))\n"
        "os.write(1, b'ready\\n')\n"
        "while not select.select([0], [], [], 0.05)[0]: pass\n"
    )
    command = [*RLDOCTOR, "watch", "--", sys.executable, "-c", program]
    send = os.killpg if to_the_whole_job else os.kill
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        time.sleep(0.5)  # a signal that comes while the command is being started is always passed on
        for _ in range(2):
            send(process.pid, signal.SIGUSR1)
            assert process.stdout.readline() == b"saved\n"
            time.sleep(0.5)  # a second copy would have come by now
        process.stdin.close()
        assert process.stdout.read() == b""
    assert process.returncode == 0
