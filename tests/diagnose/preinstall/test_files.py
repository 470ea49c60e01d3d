import pytest
from support import problems, report, rldoctor

from rldoctor.base.errors import UsageError
from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.diagnose.preinstall.machine import describe_machine
from rldoctor.diagnose.preinstall.vetting import vet_files

OLD_DRIVER = ("Tesla T4", "535.104.05")


def vet(path, content, machine=OLD_DRIVER, platform="linux", **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    findings = vet_files([path], describe_machine(None, *machine, "3.11", platform), Criteria(), **options).findings
    return [(f.id, f.location.line) for f in findings if f.severity in ("error", "warning")]


@pytest.mark.parametrize(
    ("gpu", "driver", "id"),
    [
        (*OLD_DRIVER, "driver-too-old"),
        ("GTX 1080 Ti", "580.65.06", "gpu-not-in-build"),
        ("Tesla T4", "580.65.06", None),
    ],
)
def test_one_pin_on_three_machines(tmp_path, gpu, driver, id):
    (tmp_path / "requirements.txt").write_text("torch==2.14.1\n")
    machine = ("--gpu", gpu, "--driver", driver, "--python-version=3.11", "--platform=linux")
    document = report("check", "--offline", "--file", "requirements.txt", *machine, status=int(bool(id)))
    assert list(problems(document)) == [id] * bool(id)


@pytest.mark.parametrize(("gpu", "found"), [("RTX 3090", True), ("Tesla T4", False)])
def test_a_build_of_unknown_kernels_is_still_held_to_its_cuda(tmp_path, gpu, found):
    content = "dependencies:\n  - python=3.6\n  - pip:\n    - torch==1.5.1+cu101\n"
    assert (("gpu-not-in-build", 4) in vet(tmp_path / "environment.yml", content, (gpu, "535.104.05"))) == found


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("requirements.txt", "six\r\nTorch == 2.14.1  # fast\r\n".encode("utf-16"), 2),
        ("requirements.txt", "\ufefftorch==2.14.1 \\\n  --hash=sha256:ab \\\n  --hash=sha256:cd\nsix", 1),
        (
            "requirements.txt",
            "# caf\xe9\n-e .\ntorch==2.6.0; os_name == 'nt'\ntorch==2.14.1; os_name != 'nt'".encode("cp1252"),
            4,
        ),
        (
            "list.txt",
            "Package Version\n------- -------\nsix     1.16.0\ntorch   2.14.1\n\n[notice] A new release of "
            "pip is available",
            4,
        ),
        ("pyproject.toml", '[project]\n# "torch==2.14.1"\ndependencies = [\n  "torch==2.14.1",\n]', 4),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.11"\ntorch = "2.14.1"', 3),
        (
            "uv.lock",
            'version = 1\n[[package]]\nname = "six"\nversion = "1.0"\n[[package]]\nname = "torch"\nversion = "2.14.1"',
            6,
        ),
        (
            "environment.yml",
            "dependencies:\n  - python=3.11\n  - conda-forge::numpy>=1.20\n  - pip:\n    - torch==2.14.1",
            5,
        ),
        (
            "Dockerfile",
            "ARG V=3.11\nfrom python:${V}-slim AS base\nFROM base\nENV T=2.14.1\nRUN pip3 install -U six "
            "\\\n  # why\n  torch==2.14.1 && echo ok",
            7,
        ),
        ("Dockerfile", "FROM python:3.11\nRUN <<EOF\nset -e\npython -m pip install torch==2.14.1\nEOF\n", 4),
    ],
)
def test_every_form_gives_the_same_finding_at_its_own_line(tmp_path, name, content, line):
    assert vet(tmp_path / name, content) == [("driver-too-old", line)]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("r.txt", "--index-url https://mirror.test/whl/cu126\ntorch==2.14.1", []),
        ("r.txt", "torch==2.6.0+cpu", [("source-unavailable", 1), ("cpu-only-build", 1)]),
        ("r.txt", "tensorflow==2.15.1\ntensorflow-cpu==2.15.1", [("cpu-build-shadows-gpu", 1)]),
        ("r.txt", "opencv-python-headless==4.7.0.72\nnumpy==2.1.2", [("incompatible-versions", 1)]),
        ("r.txt", "opencv-python-headless==4.7.0.72\nnumpy<2", []),
        ("r.txt", "torch==2.6.0\ntorchvision==0.24.1", [("requirement-conflict", 2)]),
        ("r.txt", "tensorflow-gpu==1.15.5\nnumpy==1.18.5\nprotobuf==3.20.3", [("no-wheel", 1), ("no-wheel", 2)]),
        ("r.txt", "torch==2.6.0\njax[cuda12]==0.6.2", [("cudnn-mismatch", 2)]),
        ("Dockerfile", "FROM python:3.11-slim\nRUN pip install opencv-python", [("missing-system-library", 2)]),
        (
            "Dockerfile",
            "FROM python:3.11-slim\nRUN apt-get install -y libgl1 libglib2.0-0; pip install opencv-python",
            [],
        ),
        ("Dockerfile", "FROM nvidia/cuda:13.0.0-runtime-ubuntu24.04", [("base-image-mismatch", 1)]),
        (
            "Dockerfile",
            "FROM nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04\nRUN pip install tensorflow==2.18.1",
            [("base-image-mismatch", 1)],
        ),
        ("Dockerfile", "FROM nvidia/cuda:11.8.0-base-ubuntu22.04\nRUN pip install torch==2.6.0", []),
        (
            "compose.yml",
            "services:\n  db:\n    image: redis\n  rl:\n    image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime",
            [("gpu-not-passed-in", 4), ("shared-memory-small", 4)],
        ),
        (
            "compose.yml",
            "x: &gpu {gpus: all, shm_size: 2gb}\nservices:\n  rl:\n    <<: *gpu\n    image: "
            "pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime",
            [],
        ),
    ],
)
def test_faults_and_their_near_misses(tmp_path, name, content, expected):
    assert vet(tmp_path / name, content) == expected


def test_pypis_torch_is_cpu_only_on_windows(tmp_path):
    assert vet(tmp_path / "r.txt", "torch==2.6.0", platform="windows") == [("cpu-only-build", 1)]


def test_includes_are_followed_from_a_dockerfile(tmp_path):
    (tmp_path / "base.txt").write_text("\n\ntorch==2.14.1")
    (tmp_path / "app.txt").write_text("-r base.txt")
    assert vet(tmp_path / "Dockerfile", "FROM python:3.11\nCOPY app.txt /tmp/r.txt\nRUN pip install -r /tmp/r.txt") == [
        ("driver-too-old", 3)
    ]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("r.txt", "-r r.txt", "in turn"),
        ("r.txt", "-r absent.txt", "does not exist"),
        ("r.txt", "\n" * 200_000, "limit"),
        ("r.txt", b"\0\0\0\0\xff" * 9, "not a text file"),
        ("r.txt", "Dear reader, hello", "r.txt:1"),
        ("p.toml", "[project", "TOML"),
        ("e.yml", "a: [", "YAML"),
        ("Dockerfile", "RUN true", "FROM"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, said):
    with pytest.raises(UsageError, match=said):
        vet(tmp_path / name, content)


def test_resolve_judges_what_the_index_would_give(tmp_path, index):
    index.add("torch", "2.14.1")
    index.add("agent", "1.0", requires=["torch"])
    assert vet(tmp_path / "r.txt", "agent") == []
    assert vet(tmp_path / "r.txt", "agent", depth="builds") == [("driver-too-old", 1)]
    assert vet(tmp_path / "r.txt", "agent==9", depth="builds") == [("unresolvable", 1)]


@pytest.mark.parametrize("form", ["requirements", "dockerfile"])
@pytest.mark.parametrize(
    "machine", [OLD_DRIVER, ("GTX 1080 Ti", "580.65.06"), ("RTX 5090", "580.65.06"), ("none", "535")]
)
def test_a_recommendation_passes_check(tmp_path, machine, form):
    done = rldoctor(
        "recommend",
        "torch",
        "jax",
        "stable-baselines3",
        "opencv-python",
        "--gpu",
        machine[0],
        "--driver",
        machine[1],
        "--python-version",
        "3.11",
        "--platform",
        "linux",
        "--offline",
        "--format",
        form,
    )
    assert "torch==" in done.stdout
    assert vet(tmp_path / form, done.stdout, machine) == []


def test_a_worker_image_joins_a_cluster():
    text = rldoctor("recommend", "mujoco", "--worker", "sim:make", "--gpu", "none", "--offline").stdout
    assert "libosmesa6" in text
    assert "ray start" in text
    assert "--env sim:make" in text


def test_a_recommendation_really_installs_and_is_healthy(env):
    env.install(
        *report("recommend", "jax", "gymnasium", "ale-py", "--gpu", "none", "--python", env.folder, status=0)[
            "packages"
        ],
        deps=True,
    )
    assert problems(report("check", "--python", env.folder, status=0)) == {}


def test_an_early_jaxlib_has_no_wheel_for_windows_but_a_community_build_is_let_be(tmp_path):
    assert vet(tmp_path / "r.txt", "jaxlib==0.1.70", platform="windows") == [("no-wheel", 1)]
    assert vet(tmp_path / "r.txt", "jaxlib==0.1.70+cuda111 -f wheels", platform="windows") == []


def test_where_this_python_has_nothing_another_is_named():
    document = report("recommend", "jax", "--platform=windows", "--python-version=3.7", "--gpu=none", status=1)
    assert "--python-version 3.11" in problems(document)["no-recommendation"]["fix"]["summary"]
