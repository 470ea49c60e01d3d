import re
from pathlib import Path

import pytest
import yaml
from support import ROOT

from rldoctor.base.errors import UsageError
from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.diagnose.preinstall.machine import describe_machine, described_driver
from rldoctor.diagnose.preinstall.vetting import vet_files

IMAGE = "FROM python:3.10\nRUN pip install "
FLASH_PROJECT = '[project]\ndependencies = ["torch==2.6.0", "flash-attn"]\n'
TORCH_IMAGE = "FROM pytorch/pytorch:{}-cuda12.1-cudnn9-runtime\nRUN pip install "


def report_on(name, content, python="3.11"):
    Path(name).write_text(content)
    return vet_files([Path(name)], describe_machine(None, "Tesla T4", "535.104.05", python, "linux"), Criteria())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("r.txt", "torch==1.3.1", ["no-wheel"]),
        ("r.txt", "tensorflow<2", ["no-wheel"]),
        ("r.txt", "jaxlib==0.3.10", ["no-wheel"]),
        ("r.txt", "numpy==99.0", []),
        ("r.txt", "gym==0.21.0", ["build-fails"]),
        ("r.txt", "stable-baselines3==1.8.0\ntorch==2.6.0", ["build-fails"]),
        ("Dockerfile", IMAGE + "gym==0.21.0 setuptools==65.5.0", ["build-fails"]),
        ("Dockerfile", IMAGE + "setuptools==65.5.0 && pip install gym==0.21.0", []),
        ("environment.yml", "dependencies: [python=3.10, gym=0.21.0]", []),
        ("r.txt", "sklearn", ["build-fails"]),
        ("r.txt", "sklearn==0.0", []),
        ("r.txt", "pywin32==306", ["build-fails"]),
        ("r.txt", "pywin32==306; os_name == 'nt'", []),
        ("r.txt", "six @ file:///croot/six_1644875935023/work", ["source-unavailable"]),
        ("r.txt", "git+git://github.com/owner/project.git", ["source-unavailable"]),
        ("r.txt", "Package Version\ntorch   2.6.0+cu124", []),
        ("environment.yml", "dependencies: [python=3.9, vc=14.2=h21ff451_1]", ["exported-for-another-system"]),
        ("environment.yml", "dependencies: [python=3.7, numpy=1.18.5, libgcc-ng=11.2.0]", []),
        ("pyproject.toml", '[project]\nrequires-python = "<3.11"\ndependencies = ["six"]', ["python-unsupported"]),
        ("Dockerfile", IMAGE + "torch --index-url https://mirror.test/whl/cu118", []),
        ("Dockerfile", IMAGE + "torch --extra-index-url https://mirror.test/whl/cu118", ["driver-too-old"]),
        ("Dockerfile", IMAGE + "torch==2.5.1 && pip install torchvision==0.21.0", []),
        ("Dockerfile", "FROM nvcr.io/nvidia/jax:24.10-py3\nRUN pip install 'jax>=0.4'", []),
        ("r.txt", "-f https://mirror.test/jax_cuda_releases.html\njax==0.4.14\njaxlib==0.4.14\nscipy==1.11.4", []),
        ("Dockerfile", TORCH_IMAGE.format("2.4.1") + "matplotlib==3.5.0 numpy==1.23.5", ["no-wheel"]),
        ("Dockerfile", TORCH_IMAGE.format("2.3.1") + "matplotlib==3.5.0 numpy==1.23.5", []),
        ("r.txt", "pyarrow==6.0.1", ["no-wheel"]),
        ("Dockerfile", "FROM tensorflow/tensorflow:2.4.0-custom-op\nRUN pip install tensorflow-gpu==2.4.1", []),
        ("Dockerfile", "FROM tensorflow/tensorflow:1.12.0-devel-gpu-py3", []),
        ("r.txt", "torch==2.6.0\nflash-attn", ["build-fails"]),
        ("Dockerfile", IMAGE + "torch==2.6.0 && pip install --no-build-isolation flash-attn", []),
        ("Dockerfile", TORCH_IMAGE.format("2.4.1") + "--no-build-isolation flash-attn", []),
        ("Dockerfile", "FROM ours:with-torch\nRUN pip install --no-build-isolation flash-attn", []),
        ("r.txt", "jax[cuda12_pip]", ["cpu-only-build"]),
        ("r.txt", "jax[cuda11_local]==0.4.30", ["cpu-only-build"]),
        ("r.txt", "jax[cuda12_pip]==0.4.30", []),
        ("r.txt", "-f https://mirror.test/\njax==0.4.25\njaxlib==0.4.25+cuda12.cudnn89\nscipy==1.11.4\nnumpy<2", []),
        ("r.txt", "flax", ["cpu-only-build"]),
        ("r.txt", "flax\njax[cuda12]", []),
        ("r.txt", "mujoco-py==2.1.2.14", ["incompatible-versions"]),
        ("r.txt", "mujoco-py==2.1.2.14\ncython<3", []),
        ("Dockerfile", TORCH_IMAGE.format("2.1.0") + "gym==0.26.2", []),
        ("Dockerfile", TORCH_IMAGE.format("2.1.0") + "numpy==2.0.2", ["incompatible-versions"]),
        ("pyproject.toml", '[project]\nrequires-python = "==3.11.5"\ndependencies = ["six"]', []),
        ("r.txt", "dm-control==1.0.20", ["incompatible-versions"]),
        ("r.txt", "dm-control==1.0.20\nmujoco==3.1.6", []),
        ("r.txt", "dm-control", []),
        ("pyproject.toml", FLASH_PROJECT, ["build-fails"]),
        ("pyproject.toml", FLASH_PROJECT + '[tool.uv]\nno-build-isolation-package = ["flash_attn"]', []),
        ("Dockerfile", TORCH_IMAGE.format("1.13.1").replace("12.1", "11.6") + "gym==0.19.0", []),
        ("r.txt", "jax[cuda12_pip]==0.4.28", ["source-unavailable"]),
        ("r.txt", "-f https://mirror.test/\njax[cuda12_pip]==0.4.28", []),
        ("r.txt", "procgen==0.10.7", ["no-wheel"]),
        ("setup.py", "setup(install_requires=worked_out())", ["nothing-read"]),
    ],
)
def test_what_cannot_be_installed_and_its_near_misses(name, content, expected):
    assert [each.id for each in report_on(name, content).findings if each.severity in ("error", "warning")] == expected


def test_a_file_that_asks_for_nothing_is_not_called_sound():
    assert report_on("pyproject.toml", "[tool.ruff]").closing == "Nothing was judged."


def test_an_image_with_nothing_installed_on_it_is_not_called_sound():
    assert [each.id for each in report_on("Dockerfile", "FROM ours:latest\nWORKDIR /app").findings] == ["nothing-read"]


def test_a_project_file_that_is_copied_by_its_full_name_is_followed():
    Path("pyproject.toml").write_text('[project]\nname = "agent"\ndependencies = ["gym==0.21.0"]')
    report = report_on("Dockerfile", "FROM python:3.10\nCOPY pyproject.toml /app/pyproject.toml\nRUN pip install /app")
    assert report.findings[0].id == "build-fails"


@pytest.mark.parametrize(("gpu", "is_too_old"), [("RTX 3090", True), ("Tesla T4", False)])
@pytest.mark.parametrize(
    ("name", "content"), [("r.txt", "torch==1.4.0"), ("environment.yml", "dependencies: [python=3.7, pytorch=1.1.0]")]
)
def test_a_torch_from_before_the_table_of_builds_is_judged_by_its_cuda(name, content, gpu, is_too_old):
    Path(name).write_text(content)
    report = vet_files([Path(name)], describe_machine(None, gpu, "535.104.05", "3.7", "linux"), Criteria())
    assert (f"torch is older than the {gpu}" in [each.title for each in report.findings]) == is_too_old
    assert report.ok != is_too_old


@pytest.mark.parametrize(
    ("image", "gpu", "expected"),
    [
        ("nvcr.io/nvidia/pytorch:25.08-py3", "RTX 3090", ["base-image-mismatch"]),
        ("nvcr.io/nvidia/pytorch:25.06-py3", "RTX 3090", []),
        ("nvcr.io/nvidia/pytorch:25.08-py3", "A100", []),
        ("nvidia/cuda:12.6.0-base-ubuntu22.04", "RTX 3090", ["base-image-mismatch"]),
        ("nvidia/cuda:12.4.1-base-ubuntu22.04", "RTX 3090", []),
        ("nvidia/cuda:12.6.0-base-ubuntu22.04", "RTX A6000", []),
    ],
)
def test_whether_an_image_of_a_newer_cuda_starts_depends_on_the_card(image, gpu, expected):
    Path("Dockerfile").write_text(f"FROM {image}")
    report = vet_files([Path("Dockerfile")], describe_machine(None, gpu, "535.104.05", None, "linux"), Criteria())
    assert [each.id for each in report.findings if each.severity != "unknown"] == expected


def test_on_an_old_python_a_library_still_brings_in_a_jax():
    assert report_on("r.txt", "flax==0.6.4", python="3.8").findings[0].id == "cpu-only-build"


def test_offline_the_packages_outside_the_tables_are_named():
    [finding] = report_on("r.txt", "numpy==2.1.0\nvllm==0.6.3").findings
    assert (finding.severity, finding.location.line) == ("unknown", 2)
    assert "vllm" in finding.cause


def test_a_cure_has_its_whole_command_and_is_not_automatic():
    fix = report_on("r.txt", "torch==2.14.1").findings[0].as_json()["fix"]
    assert re.fullmatch(r"python -m pip install --extra-index-url \S+/(cu\d+) torch==2.14.1\+\1", fix["commands"][0])
    assert not fix["automatic"]


@pytest.mark.parametrize(("gpu", "maker"), [("Radeon RX 7900 XTX", "AMD"), ("MI300X", "AMD"), ("M2 Max", "Apple")])
def test_another_makers_card_is_told_what_is_covered(gpu, maker):
    with pytest.raises(UsageError, match=f"{maker}'s.*--gpu none"):
        described_driver(gpu, None)


def test_the_hook_matches_only_files_that_are_read():
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    read = ["requirements-dev.txt", "a/Dockerfile.gpu", "rl.Dockerfile", "compose.ci.yml", "setup.py", "pylock.toml"]
    others = ["dockerfile.py", "Dockerfile.py", "composer.yml", "Dockerfile.md", "app/setup.py", "Dockerfile.j2"]
    matched = [
        name for name in read + others if re.search(hook["files"], name) and not re.search(hook["exclude"], name)
    ]
    assert matched == read
