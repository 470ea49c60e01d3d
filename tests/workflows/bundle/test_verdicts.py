import json

import pytest

from rldoctor.workflows.bundle import verdicts
from rldoctor.workflows.bundle.schedule import Output


@pytest.fixture
def saved(tmp_path):
    def save(name, findings=(), **fields):
        (tmp_path / name).write_text(json.dumps({"schema": 1, "findings": findings, **fields}))
        return tmp_path / name

    return save


def ended(stdout, status=0):
    return Output(status, stdout, stdout.with_name("log"))


def test_a_failure_is_named_by_its_first_error(saved):
    findings = [{"severity": "warning", "title": "Minor"}, {"severity": "error", "title": "The numbers are wrong"}]
    assert verdicts.of_bench(ended(saved("out", findings), 1)) == verdicts.Verdict("failed", "The numbers are wrong")


def test_a_bench_that_left_no_report_did_not_pass(tmp_path):
    assert verdicts.of_bench(ended(tmp_path / "nothing")).status == "failed"


@pytest.mark.parametrize(
    ("state", "on_gpu", "status"),
    [("busy", True, "passed"), ("held-idle", True, "failed"), ("unused", True, "failed"), ("unused", False, "passed")],
)
def test_watch_must_see_the_training(saved, state, on_gpu, status):
    verdict = verdicts.of_watch(ended(saved("train")), watch_report=saved("watch", state=state), on_gpu=on_gpu)
    assert verdict.status == status


@pytest.mark.parametrize(
    ("resumed_from", "steps", "status"),
    [(800, 1600, "passed"), (None, 1600, "failed"), (400, 1600, "failed"), (800, 800, "failed")],
)
def test_a_resume_must_go_on_from_where_the_run_stopped(saved, resumed_from, steps, status):
    second = ended(saved("second", resumed_from=resumed_from, steps=steps))
    assert verdicts.of_resume(second, first_report=saved("first", steps=800)).status == status


@pytest.mark.parametrize(("case", "status"), [("", "passed"), ("<skipped/>", "skipped")])
def test_tests_that_were_all_skipped_did_not_pass(tmp_path, case, status):
    junit = tmp_path / "junit.xml"
    junit.write_text(f"<testsuite><testcase><skipped/></testcase><testcase>{case}</testcase></testsuite>")
    assert verdicts.of_gpu_tests(ended(junit), junit=junit).status == status
