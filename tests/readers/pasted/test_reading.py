"""What is read from each layout, however it was pasted."""

import random

import pytest
from readers.pasted.samples import collect_env, jax_info, nvidia_smi, pip_list, sb3_info

from rldoctor.readers.pasted.cards import named_card
from rldoctor.readers.pasted.described import described_snapshot
from rldoctor.readers.pasted.reading import read_report
from rldoctor.workflows.explain.reports import judge_report, limits


def versions(text):
    return {name: package.version for name, package in read_report(text).packages.items()}


def each_line(text, form):
    return "".join(form.format(line) + "\n" for line in text.splitlines())


PASTINGS = {
    "in a fence": lambda text: f"It fails on my machine:\n<details>\n\n```text\n{text}```\n</details>\nThanks!",
    "quoted": lambda text: each_line(text, "> {}"),
    "indented": lambda text: each_line(text, "    {}  "),
    "double-spaced": lambda text: each_line(text, "{}\n"),
    "from CI": lambda text: each_line(text, "2026-01-02T03:04:05.678Z {}"),
    "from Windows": lambda text: text.replace("\n", "\r\n"),
    "from a web page": lambda text: text.replace(" ", "\xa0").replace("\n", "<br>"),
    "twice": lambda text: text + text,
}
REPORTS = {
    "collect_env": collect_env(),
    "nvidia-smi and pip list": nvidia_smi() + pip_list("jax==0.4.30", "jaxlib==0.4.30"),
    "jax": jax_info() + nvidia_smi(),
    "Stable-Baselines3": sb3_info(),
}


@pytest.mark.parametrize("pasting", PASTINGS)
@pytest.mark.parametrize("name", REPORTS)
def test_a_report_reads_alike_however_it_was_pasted(name, pasting):
    assert read_report(PASTINGS[pasting](REPORTS[name])) == read_report(REPORTS[name])


@pytest.mark.parametrize("separator", ["      ", ": "])
def test_the_collect_env_that_begins_with_sys_platform(separator):
    rows = {
        "sys.platform": "linux",
        "Python": "3.8.5 (default, Jan 27 2021) [GCC 9.3.0]",
        "PyTorch": "1.9.0 @/srv/env/lib/python3.8/site-packages/torch",
        "PyTorch debug build": "False",
        "GPU available": "Yes",
        "GPU 0,1": "NVIDIA GeForce RTX 3090 (arch=8.6)",
        "Driver version": "525.105.17",
    }
    text = "".join(f"{label}{separator}{value}\n" for label, value in rows.items())
    facts = read_report(text + "PyTorch built with:\n  - GCC 7.3\n  - CUDA Runtime 10.2\n")
    assert (facts.platform, facts.python, facts.driver) == ("linux", "3.8.5", "525.105.17")
    assert (facts.packages["torch"].version, facts.builds["torch"].cuda) == ("1.9.0", "10.2")
    assert [(gpu.name, gpu.sm) for gpu in facts.gpus] == [("NVIDIA GeForce RTX 3090", 86)]


@pytest.mark.parametrize("name", ["collect_env", "Stable-Baselines3"])
def test_a_report_that_lost_its_line_ends_reads_alike(name):
    assert read_report(REPORTS[name].replace("\n", " ")) == read_report(REPORTS[name])


def test_collect_env():
    facts = read_report(collect_env())
    assert (facts.system, facts.platform, facts.python) == ("Ubuntu 18.04.4 LTS", "linux", "3.9.7")
    assert (facts.driver, [(gpu.name, gpu.sm) for gpu in facts.gpus]) == ("418.87.01", [("Tesla T4", 75)])
    assert (facts.builds["torch"].cuda, facts.sees_gpu) == ("10.2", {"torch": False})


def test_stable_baselines3_in_its_old_layout_and_as_the_value_that_it_returns():
    old = sb3_info(bullet="")
    returned = repr((dict(line.split(": ") for line in old.splitlines()), old))
    assert read_report(old) == read_report(returned) == read_report(sb3_info())
    assert versions(old)["stable-baselines3"] == "2.3.2"


def test_the_machine_that_saved_a_model_is_not_this_one():
    text = f"== CURRENT SYSTEM INFO ==\n{sb3_info()}\n== SAVED MODEL SYSTEM INFO ==\n{sb3_info()}- OpenAI Gym: 0.21.0"
    assert "gym" not in versions(text)


def test_jax_names_its_card_and_its_host_is_not_repeated():
    facts = read_report(jax_info('device info: NVIDIA H100 80GB HBM3-8, 8 local devices"'))
    assert (facts.sees_gpu, facts.gpus[0].sm) == ({"jax": True}, 90)
    assert "secret-host" not in repr(facts)


def test_nvidia_smi_from_before_it_named_cuda_and_since_it_renamed_its_fields():
    old = read_report(nvidia_smi(driver="384.130").replace("CUDA Version: 12.2", ""))
    new = nvidia_smi(driver="610.62", mode="WDDM").replace("Driver V", "KMD V").replace("CUDA V", "CUDA UMD V")
    assert read_report("| NVIDIA-SMI 510.108.03   Driv").driver == "510.108.03"
    assert (old.driver, old.driver_cuda, len(old.gpus)) == ("384.130", None, 1)
    assert (read_report(new).driver_cuda, read_report(new).platform) == ("12.2", "win32")


@pytest.mark.parametrize(
    ("name", "sm"),
    [
        ("GeForce RTX 208...", 75),
        ("NVIDIA A100-SXM...", 80),
        ("NVIDIA GeForce RTX 4090 ...", 89),
        ("NVIDIA GeForce ...", None),
        ("GeForce GTX TIT...", None),
    ],
)
def test_a_name_cut_short_gives_a_capability_only_if_it_settles_it(name, sm):
    assert named_card(name).sm == sm


@pytest.mark.parametrize(
    "rows",
    [
        "numpy==1.21.5\ntorch==1.12.1",
        "numpy (1.21.5)\ntorch (1.12.1)",
        "numpy   1.21.5\ntorch   1.12.1   /src/torch",
        "| numpy | 1.21.5 |\n| torch | 1.12.1 |",
        "numpy | 1.21.5 | py39h6c91a56_3 |\npytorch | 1.12.1 | py3.9_cpu_0 | pytorch",
        "numpy  1.21.5  pypi_0  pypi\npytorch  1.12.1  py3.9_cpu_0  pytorch",
        "  - numpy=1.21.5=py39h6c91a56_3\n  - pytorch=1.12.1=py3.9_cpu_0",
        " - numpy==2.0.2\n + numpy==1.21.5\n + torch==1.12.1",
        "numpy==1.21.5\nsix @ file:///tmp/six\ntorch @ https://example.test/torch-1.12.1-cp39-cp39-linux_x86_64.whl",
        "Name: numpy\nVersion: 1.21.5\nSummary: x\n---\nName: torch\nVersion: 1.12.1",
    ],
)
def test_each_kind_of_package_list(rows):
    assert versions(rows) == {"numpy": "1.21.5", "torch": "1.12.1"}


@pytest.mark.parametrize(
    "text",
    [
        "loss 0.25\nreturn 21.0\nfps 912.4",
        "PyTorch version: 2.1.0\nstarting",
        "pip install torch==2.1.0 numpy==2.0.0",
        "I use torch 2.0 and\nnumpy: 2.1\ngym: 0.26",
    ],
)
def test_a_log_or_prose_is_not_a_report(text):
    assert read_report(text) is None


def test_two_machines_are_never_mixed():
    facts = read_report(collect_env(gpu="", driver="") + collect_env("2.6.0+cu124", "12.4", driver="550.54.14"))
    assert (facts.packages["torch"].version, facts.driver) == ("1.5.1", None)
    assert "2.6.0+cu124" in facts.contradictions[0]


def test_a_healthy_report_cut_at_any_line_raises_no_alarm():
    whole = (
        collect_env("2.6.0+cu124", "12.4", "True", driver="550.54.14")
        + nvidia_smi(driver="550.54.14", cuda="12.4")
        + pip_list("jax==0.4.30", "jax-cuda12-plugin==0.4.30", "jaxlib==0.4.30", "torchvision==0.21.0")
    ).replace("1.21.5", "1.26.4")
    lines = whole.splitlines()
    for cut in [*(lines[:n] for n in range(len(lines))), *(lines[n:] for n in range(len(lines)))]:
        if facts := read_report("\n".join(cut)):
            severities = {finding.severity for finding in judge_report(facts, described_snapshot(facts))}
            assert not severities & {"error", "warning"}, cut


def test_no_damage_to_a_report_makes_it_crash():
    chance, whole = random.Random(0), "\n".join(REPORTS.values())
    for _ in range(60):
        characters = list(whole)
        for _ in range(40):
            characters[chance.randrange(len(characters))] = chance.choice(["", "\n", ".", "0", "+", " ", ":", "9" * 30])
        if facts := read_report("".join(characters)):
            snapshot = described_snapshot(facts)
            judge_report(facts, snapshot)
            assert limits(facts, snapshot).severity == "unknown"
