import signal
import sys
import threading
import time

import psutil
from hypothesis import given
from hypothesis import strategies as st
from support import eventually, linux_only

from rldoctor.workflows.bundle.schedule import Step, allowance, run_steps, skipped
from rldoctor.workflows.bundle.verdicts import by_status


def step(name, code="", usual=10, most=600):
    return Step(name, lambda _: [sys.executable, "-c", code], by_status, f"{name}.txt", usual, most)


def run(tmp_path, *plan):
    return {result.name: result for result in run_steps(plan, tmp_path, time.time() + 3600, lambda _: None)}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@given(st.lists(st.tuples(st.integers(1, 100), st.integers(1, 200)), min_size=1, max_size=9), st.integers(1, 900))
def test_steps_that_all_hang_each_get_time_and_end_within_the_limit(times, limit):
    steps, left = [step("any", usual=usual, most=usual + more) for usual, more in times], limit
    plenty = limit >= sum(each.usual_seconds for each in steps)
    for number, each in enumerate(steps):
        seconds = allowance(steps[number:], left)
        assert seconds > (each.usual_seconds - 1e-6 if plenty else 0)
        left -= seconds
    assert left > -1e-6


def test_no_kind_of_failure_stops_the_rest(tmp_path):
    results = run(
        tmp_path,
        step("exits", "raise SystemExit('no luck')"),
        step("hangs", "import time; time.sleep(600)", most=0.2),
        Step("missing", lambda _: [str(tmp_path / "nothing")], by_status, "missing.txt", 1, 600),
        skipped("known", "it cannot run here"),
        step("works", "print('result')"),
    )
    assert [result.status for result in results.values()] == ["failed", "failed", "failed", "skipped", "passed"]
    assert results["exits"].note == "it exited with status 1: no luck"
    assert "did not finish" in results["hangs"].note
    assert (tmp_path / "works.txt").read_text() == "result\n"


@linux_only
def test_an_interruption_ends_the_whole_step_and_keeps_the_earlier_results(tmp_path):
    code = (
        "import subprocess; child = subprocess.Popen(['sleep', '600'], start_new_session=True); "
        "print(child.pid, flush=True); child.wait()"
    )
    said = tmp_path / "slow.txt"

    def interrupt():
        eventually(lambda: said.exists() and said.read_text().endswith("\n"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        results = run(tmp_path, step("first"), step("slow", code), step("last"))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert [result.status for result in results.values()] == ["passed", "failed", "skipped"]
    eventually(lambda: is_gone(int(said.read_text())))
