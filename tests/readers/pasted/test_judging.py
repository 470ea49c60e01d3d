"""The findings for a pasted report."""

import io
import re
import tracemalloc

import pytest
from markdown_it import MarkdownIt
from readers.pasted.samples import collect_env, jax_info, nvidia_smi, pip_list, sb3_info
from support import problems, report
from support.snapshots import build, card, package, snapshot

from rldoctor import __version__
from rldoctor.diagnose.diagnosis import Criteria, judge
from rldoctor.model.snapshot import Host, LoadFault
from rldoctor.report import render
from rldoctor.workflows.explain.answers import explain_pasted

CPU_PYTORCH = "python  3.9.7  h12debd9_1\npytorch  1.12.1  py3.9_cpu_0  pytorch\n"
FAULTY = {
    "driver-too-old": collect_env(),
    "gpu-not-in-build": collect_env("1.10.2+cu102", "10.2", "True", "NVIDIA GeForce RTX 3090", "510.47.03"),
    "cpu-only-build": nvidia_smi() + CPU_PYTORCH,
    "requirement-conflict": sb3_info(gymnasium="1.0.0"),
    "incompatible-versions": pip_list("numpy==2.0.2", "torch==2.2.2"),
    "jax-version-mismatch": nvidia_smi() + pip_list("jax==0.4.35", "jax-cuda12-plugin==0.4.30", "jaxlib==0.4.35"),
    "overlapping-distributions": pip_list("tensorflow==1.14.0", "tensorflow-gpu==1.14.0"),
    "listed-but-not-imported": collect_env("N/A", "N/A", "N/A", libraries="[pip3] torch==2.1.0"),
    "gpu-not-seen": jax_info() + nvidia_smi(),
    "cudnn-mismatch": nvidia_smi()
    + pip_list("jax==0.6.2", "jax-cuda12-plugin==0.6.2", "jaxlib==0.6.2", "nvidia-cudnn-cu12==9.1.0.70"),
}
SOUND = {
    "Stable-Baselines3": sb3_info(),
    "no GPU at all": collect_env("2.1.0+cpu", "None", "False", "", ""),
    "a newer CUDA of the same major": collect_env("2.6.0+cu124", "12.4", "True", driver="525.60.13"),
    "forward compatibility": collect_env("2.1.0+cu121", "12.1", "True", "NVIDIA A100-SXM4-40GB", "470.82.01"),
    "built from source": collect_env("2.1.0a0+git7bcf7da", "12.1", "True", "NVIDIA GeForce RTX 5090", "580.65"),
    "a partial list": pip_list("stable-baselines3==2.3.2", "torchvision==0.18.1"),
    "two pins that may leave out the plugin": nvidia_smi() + "jax==0.4.30\njaxlib==0.4.30\n",
    "conda's metapackage": nvidia_smi()
    + "tensorflow  1.14.0  gpu_py37h74c33d7_0\ntensorflow-gpu  1.14.0  h0d30ee6_0\n",
    "an old stack and no Python": pip_list("stable-baselines==2.10.0", "tensorflow==1.15.0"),
}
TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n'
    "ImportError: libXrender.so.1: cannot open shared object file: No such file or directory\n"
)


def explained(text):
    return explain_pasted(io.BytesIO(text.encode())).findings


def alarms(text):
    return [finding for finding in explained(text) if finding.severity in ("error", "warning")]


@pytest.mark.parametrize("id", FAULTY)
def test_the_fault_that_a_report_shows_is_its_only_alarm(id):
    assert [finding.id for finding in alarms(FAULTY[id])] == [id]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_report_raises_no_alarm_and_is_not_called_healthy(name):
    assert alarms(SOUND[name]) == []
    assert explained(SOUND[name])[-1].id == "report-incomplete"


@pytest.mark.parametrize(("torchvision", "fits"), [("0.7.0", False), ("0.11.9", False), ("0.10.9", True)])
def test_a_torchvision_that_the_tables_lack_is_still_held_against_torch(torchvision, fits):
    assert (alarms(pip_list("torch==1.9.0", f"torchvision=={torchvision}")) == []) == fits


@pytest.mark.parametrize(
    ("system", "version", "accelerator"),
    [
        ("Windows 11", "2.15.0", "cpu"),
        ("Ubuntu 22.04", "2.15.0", "cuda"),
        ("", "2.15.0", "unknown"),
        ("", "2.10.0", "cuda"),
        ("Ubuntu 18.04", "1.14.0", "unknown"),
    ],
)
def test_which_build_a_typed_tensorflow_version_means(system, version, accelerator):
    text = f"OS Platform and Distribution: {system}\nTensorFlow version: {version}\nGPU model and memory: RTX 2080 8GB"
    (framework,) = explain_pasted(io.BytesIO(text.encode())).fields["report"]["frameworks"]
    assert framework["accelerator"] == accelerator


def test_a_cpu_build_is_pointed_out_where_no_card_is_shown():
    first = explained(sb3_info("2.3.1+cpu", "False"))[0]
    assert (first.severity, "CPU-only" in first.cause) == ("unknown", True)


def test_a_package_that_may_lie_unused_is_no_error():
    assert [each.severity for each in alarms(pip_list("gym==0.25.2", "numpy==2.0.2"))] == ["warning"]


def test_the_command_says_what_it_read_and_judges_the_traceback_too():
    document = report("explain", "-", input=TRACEBACK + collect_env(), status=1)
    assert "418.87.01" in problems(document)["driver-too-old"]["cause"]
    assert "libxrender1" in str(problems(document))
    assert document["report"]["sources"] == ["PyTorch's collect_env"]
    assert document["report"]["gpus"] == [{"name": "Tesla T4", "sm": 75}]


def test_a_traceback_s_packages_get_their_versions_from_the_report():
    traceback = (
        'Traceback (most recent call last):\n  File "/env/lib/python3.9/site-packages/agent/run.py", line 1, in go\n'
        "    gymnasium.conjure()\nAttributeError: module 'gymnasium' has no attribute 'conjure'\n"
    )
    assert "agent 3.1.4" in alarms(traceback + pip_list("agent==3.1.4", "gymnasium==1.0.0"))[0].cause


def test_a_report_at_the_end_of_a_huge_log_is_read_in_constant_memory():
    def peak(megabytes):
        progress = (f"step {'1' * 300}\n" * 300 + nvidia_smi(driver="418.87.01", cuda="10.1")) * 10
        stream = io.BytesIO((progress * megabytes + collect_env()).encode())
        tracemalloc.start()
        try:
            assert explain_pasted(stream).findings[0].id == "driver-too-old"
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6) < 1.5 * peak(2)


def own_report():
    sick = snapshot(
        package("gymnasium", "1.0.0"),
        package("viewer"),
        package("private-thing"),
        builds=[build(version="2.9.0+cu130", cuda="13.0")],
        driver=card(),
        host=Host("Debian 12", "apt"),
        load_faults=[
            LoadFault(
                kind="missing",
                distribution="viewer",
                module="viewer._core",
                needed_by="/home/alice/_core.so",
                library="libGL.so.1",
                essential=True,
            )
        ],
        variables={"LD_LIBRARY_PATH": "/home/alice/lib"},
    )
    diagnosis = judge(sick, Criteria())
    return diagnosis.findings, render(diagnosis.report(), "markdown")


def test_our_own_report_describes_the_machine_and_names_no_user():
    _, text = own_report()
    for fact in (f"rldoctor: {__version__}", "Debian 12", "535.104.05", "sm_75", "gymnasium==1.0.0", "CUDA 13.0"):
        assert fact in text
    assert not re.search("alice|private-thing", text)


@pytest.mark.parametrize("copied_from_the_page", [False, True])
def test_our_own_report_is_read_back_without_its_commands(copied_from_the_page):
    findings, text = own_report()
    if copied_from_the_page:
        text = re.sub("<[^>]+>", "", MarkdownIt().render(text))
    answer = explain_pasted(io.BytesIO(text.encode()))
    assert [(f.id, f.severity, f.title) for f in answer.findings[:-1]] == [
        (f.id, f.severity, f.title) for f in findings
    ]
    assert not any(each.fix and each.fix.commands for each in answer.findings)
    assert answer.fields["report"]["frameworks"][0]["cuda"] == "13.0"


def test_our_own_report_cut_before_its_findings_is_judged_again():
    _, text = own_report()
    assert [finding.id for finding in alarms(text.partition("###")[0])] == ["driver-too-old"]


def test_jaxs_own_words_stand_in_for_the_reports_guess():
    text = "a CUDA-enabled jaxlib is not installed. Falling back to cpu.\n" + jax_info() + nvidia_smi()
    assert [finding.id for finding in alarms(text)] == ["jax-cpu-only"]


def test_condas_cpu_build_has_to_go_before_pip_can_replace_it():
    [finding] = alarms(nvidia_smi() + "python  3.7.11  h12debd9_0\ntensorflow  2.4.1  mkl_py37h2d14ff2_0\n")
    assert finding.fix.summary.startswith("remove conda's build")
