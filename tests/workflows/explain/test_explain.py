import io
import json
import re
import textwrap
import tracemalloc
from pathlib import Path

import pytest
from support import report, rldoctor

from rldoctor.readers.failures.log_findings import read_log
from rldoctor.registry.catalogue import explain_id, meanings, signatures
from rldoctor.workflows.explain.answers import explain_pasted

LOGS = [json.loads(line) for line in Path(__file__).with_name("logs.jsonl").read_text(encoding="utf-8").splitlines()]
LOG = (
    'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\nImportError: libXrender.so.1: '
    "cannot open shared object file: No such file or directory\n"
)
PROGRESS = "".join(f"step {n} | return {n % 21 - 20} | loss 0.0{n}\n" for n in range(25_000)).encode()


def each_line(form):
    return "".join(form.format(line) + "\n" for line in LOG.splitlines())


FORMS = {
    "colour": LOG.replace("ImportError", "\x1b[0;31mImportError\x1b[0m").replace("shared", "\x1b[1mshared").encode(),
    "CRLF": LOG.replace("\n", "\r\n").encode(),
    "PowerShell": LOG.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": LOG.encode("utf-16-le"),
    "prefixes and word wrap": "".join(
        f"2026-01-02T03:04:05.678Z [rank3]: {part}\n" for part in textwrap.wrap(LOG, 30)
    ).encode(),
    "hard wrap": re.sub(r"(.{40})", "\\1\n", LOG.replace("ImportError: ", "builtins.ImportError: /lib: ")).encode(),
    "Markdown": f"It fails:\n```python\n{each_line('> {}')}```\n".encode(),
    "Japanese": f"エラーが出ました。\n{LOG}助けてください".encode("cp932"),
    "Korean": f"오류가 납니다: {LOG}".encode("cp949"),
    "notebook": json.dumps(
        {
            "cells": [
                {
                    "source": "CUDA out of memory",
                    "outputs": [{"ename": "E", "evalue": "", "traceback": LOG.splitlines()}],
                }
            ]
        }
    ).encode(),
    "deep in a long log": PROGRESS * 3 + LOG.encode() + PROGRESS,
}


def explain_text(text):
    return read_log([text])


@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_people_have_it_reads_like_a_clean_one(form):
    (found,), (clean,) = explain_pasted(io.BytesIO(FORMS[form])).findings, explain_text(LOG)
    assert (found.title, found.fix) == (clean.title, clean.fix)
    assert "libxrender1" in found.fix.summary


def test_each_example_and_each_log_finds_its_signature_first():
    cases = [(each.example, each.id) for each in signatures()] + [(each["log"], each["expect"]) for each in LOGS]
    assert [id for log, id in cases if [finding.id for finding in explain_text(log)][:1] != [id]] == []


def test_no_pattern_can_run_away():
    for each in signatures():
        for pattern in filter(None, [each.pattern, *each.context, *each.unless]):
            assert not re.search(r"[*+]|\{\d*,\}", re.sub(r"\[[^\]]*\]", "", re.sub(r"\\.", "", pattern))), each.id


def test_memory_does_not_grow_with_the_log():
    def peak(copies):
        stream = io.BytesIO(PROGRESS * copies)
        tracemalloc.start()
        assert explain_pasted(stream).findings[0].id == "log-not-recognised"
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8) < 1.5 * peak(2)


def test_text_from_a_log_never_becomes_a_shell_word():
    findings = explain_text(
        "ERROR: No matching distribution found for x$(reboot)\nModuleNotFoundError: No module named 'a;b'"
    )
    assert findings
    assert not any("reboot" in command or "a;b" in command for each in findings for command in each.fix.commands)


def test_the_environment_settles_the_candidates(env, gpu):
    gpu()
    log = "RuntimeError: No CUDA GPUs are available"
    assert "(2)" in report("explain", "-", input=log, status=1)["findings"][0]["cause"]
    settled = report("explain", "-", "--python", env.folder, input=log, env={"CUDA_VISIBLE_DEVICES": "4"})["findings"][
        0
    ]
    assert (settled["id"], "'4'" in settled["cause"]) == ("gpu-hidden", True)


def test_every_id_is_explained():
    assert all(explain_id(id).cause for id in [*meanings(), *(each.id for each in signatures())])
    assert "first convolution" in rldoctor("explain", "cudnn-mismatch").stdout.replace("\n ", "")


def ending_in(error, file="/env/lib/python3.9/site-packages/agent/core.py"):
    frames = f'  File "train.py", line 3, in <module>\n  File "{file}", line 9, in make\n'
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def test_what_ended_the_run_comes_before_an_earlier_error():
    earlier = "ImportError: libSM.so.6: cannot open shared object file: No such file or directory\n" + "step\n" * 400
    known = explain_text(earlier + ending_in("RuntimeError: vk::createInstanceUnique: ErrorInitializationFailed"))
    unlisted = explain_text(earlier + ending_in("AttributeError: module 'core' has no attribute 'step'"))
    assert known[0].id == "vulkan-unavailable"
    assert "core" in unlisted[0].cause


def test_an_unknown_traceback_is_still_read_and_handed_to_the_search():
    (finding,) = explain_text(ending_in("ValueError: strange"))
    assert (finding.severity, "called agent" in finding.cause) == ("unknown", True)
    assert "fix --run" in finding.fix.commands[0]


def test_a_package_that_pip_builds_is_not_the_users_code():
    (finding, *_) = explain_text(ending_in("NameError: name 'x' is not defined", "/tmp/pip-build-a1_b/world/setup.py"))
    assert "own code" not in finding.title
    assert "world" in finding.cause
