"""Repairs of small stand-ins for the frameworks, from indexes on loopback laid out like PyPI and PyTorch's."""

import pytest
from support import contents, linux_only, problems, report

from rldoctor.diagnose.collect.snapshot import take_snapshot
from rldoctor.model.findings import Finding, Remedy, repair
from rldoctor.repair.plan import make_plan

pytestmark = linux_only
COMPANION = "import torch.version\nassert torch.version.cuda == {cuda!r}, 'compiled with different CUDA versions'\n"


def add_torch(index, version, cuda, *requires):
    return index.add("torch", version, {"torch/__init__.py": "", "torch/version.py": f"cuda = {cuda!r}\n"}, requires)


def add_stack(index, cuda, tag=""):
    return [
        add_torch(index, f"2.11.0{tag}", cuda),
        index.add("torchvision", f"0.26.0{tag}", {"torchvision.py": COMPANION.format(cuda=cuda)}, ["torch==2.11.0"]),
        index.add("torchaudio", f"2.11.0{tag}", {"torchaudio.py": COMPANION.format(cuda=cuda)}),
    ]


def test_companions_move_with_torch_to_another_cuda(env, index, gpu, monkeypatch):
    for variant, cuda in (("cu126", "12.6"), ("cu128", "12.8")):
        for wheel in add_stack(index, cuda, f"+{variant}"):
            folder = index.folder / "whl" / variant / wheel.parent.name
            folder.mkdir(parents=True)
            wheel.rename(folder / wheel.name)
    monkeypatch.setenv("RLDOCTOR_TORCH_INDEX", f"{index.url}/whl")
    before = contents(env.install(*add_stack(index, "13.0")).folder)
    gpu()
    document = report("fix", "--python", env.folder, "--static", "--apply", "--yes", status=0)
    assert [step["after"] for step in document["plan"]] == ["2.11.0+cu128", "2.11.0+cu128", "0.26.0+cu128"]
    assert env.runs("import torchaudio, torchvision")
    report("undo", "--python", env.folder, "--yes", status=0)
    assert contents(env.folder) == before


@pytest.fixture
def two_frameworks(index, gpu):
    """torch 2.6 pins cuDNN 9.1, and jax 0.6's plugin needs 9.8. torch 2.8 and jax 0.5 would each end the quarrel."""
    gpu()
    for version in ("9.1.0.70", "9.8.0.87", "9.10.2.21"):
        index.add("nvidia-cudnn-cu12", version)
    add_torch(index, "2.6.0", "12.4", "nvidia-cudnn-cu12==9.1.0.70")
    add_torch(index, "2.8.0", "12.8", "nvidia-cudnn-cu12==9.10.2.21")
    for version, cudnn in (("0.5.3", "9.1"), ("0.6.2", "9.8")):
        plugin = f'jax-cuda12-plugin[with-cuda]=={version}; extra == "cuda12"'
        index.add("jax", version, requires=[f"jaxlib=={version}", plugin])
        index.add("jaxlib", version)
        index.add("jax-cuda12-plugin", version, requires=[f'nvidia-cudnn-cu12>={cudnn},<10; extra == "with-cuda"'])
    index.add("stable-baselines3", "2.6.0", requires=["torch"])
    return ["torch==2.6.0", "jax==0.6.2", "jaxlib==0.6.2"]


@pytest.mark.parametrize(
    "others",
    [
        ["nvidia-cudnn-cu12==9.1.0.70"],
        ["nvidia-cudnn-cu12==9.1.0.70", "jax-cuda12-plugin==0.6.2"],
        ["nvidia-cudnn-cu12==9.8.0.87", "jax-cuda12-plugin==0.6.2"],
    ],
    ids=["jax has no plugin", "torch came last", "jax came last"],
)
def test_frameworks_that_quarrel_over_cudnn_are_brought_to_agree(env, two_frameworks, others, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_cuda_data_dir=/opt/cuda")
    document = report(
        "fix", "--python", env.install(*two_frameworks, *others).folder, "--static", "--apply", "--yes", status=0
    )
    after = {step["name"]: step["after"] for step in document["plan"]}
    assert (after["torch"], after["nvidia-cudnn-cu12"], "jax" in after) == ("2.8.0", "9.10.2.21", False)
    assert problems(document) == {}


def test_the_framework_that_the_rl_library_trains_with_stays(env, two_frameworks, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_cuda_data_dir=/opt/cuda")
    env.install(*two_frameworks, "nvidia-cudnn-cu12==9.8.0.87", "jax-cuda12-plugin==0.6.2", "stable-baselines3")
    steps = report("fix", "--python", env.folder, "--static")["plan"]
    assert {step["name"]: step["after"] for step in steps} == {
        "jax": "0.5.3",
        "jaxlib": "0.5.3",
        "jax-cuda12-plugin": "0.5.3",
        "nvidia-cudnn-cu12": "9.1.0.70",
    }


def test_a_quarrel_that_no_remedy_ends_is_told_in_plain_words(env, two_frameworks):
    env.install(*two_frameworks, "nvidia-cudnn-cu12==9.1.0.70")
    finding = Finding("error", "", "", repair("", Remedy(require=("jax[cuda12]==0.6.2",))))
    ((_, reason),) = make_plan(take_snapshot(env.python, live=False), [finding]).declined
    assert "jax-cuda12-plugin and torch need different releases of nvidia-cudnn-cu12" in reason
