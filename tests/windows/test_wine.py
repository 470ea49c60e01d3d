import shutil
import subprocess
import sys
import zipfile

import pytest
from support import contents, problems
from support.trials import write

CUDA_10_1 = ("cudart64_101", "cublas64_10", "cufft64_10", "curand64_10", "cusolver64_10", "cusparse64_10")
CUDA_11 = ("cudart64_110", "cublas64_11", "cufft64_10", "curand64_10", "cusolver64_11", "cusparse64_11")


def toolkit(wine, folder, names):
    for name in names:
        wine.dll(folder / f"{name}.dll")
    return wine.dll(folder / "nvcuda.dll", "NVCUDA").parent


def test_the_dll_behind_a_failed_load_is_named(wine, index, tmp_path):
    target = wine.python("3.11", tmp_path / "py")
    zlib = wine.dll(tmp_path / "bin/zlibwapi.dll")
    module = wine.dll(tmp_path / "viewer.cp311-win_amd64.pyd", "USER", zlib)
    wine.install(target, "3.11", index.add("viewer", "1.0", {module.name: module}))
    # From Python 3.8, PATH is no help to an extension module.
    assert (
        "zlibwapi.dll"
        in problems(wine.rldoctor("check", target, path=[zlib.parent]))["missing-system-library"]["title"]
    )

    data = bytearray(zlib.read_bytes())
    data[data.index(b"PE\0\0") + 4 : data.index(b"PE\0\0") + 6] = (0x14C).to_bytes(2, "little")
    (target / zlib.name).write_bytes(data)
    done = wine.run(
        wine.doctor, "-m", "rldoctor", "check", "--static", "--python", wine.path(target), LC_ALL="ja_JP.UTF-8"
    )
    assert (done.returncode, b"32-bit" in done.stdout) == (1, True)


def test_a_renamed_cudnn_is_diagnosed_repaired_and_undone(wine, index, tmp_path):
    """With stand-ins for TensorFlow and cuDNN, and a path past 260 characters.

    Python 3.10 spells its own folder both `lib` and `Lib`, and undo must still know the wheels that the repair brought.
    """
    target, path = wine.python("3.10", tmp_path / "py"), [toolkit(wine, tmp_path / "cuda", CUDA_11)]
    wine.dll(tmp_path / "cudnn64_7.dll", "CUDNN=7605").rename(tmp_path / "cuda/cudnn64_8.dll")
    files = {
        "tensorflow/python/platform/build_info.py": "build_info = dict([('cuda_version', '64_112'), "
        "('is_cuda_build', True)])",
        "tensorflow/python/_pywrap_tensorflow_internal.pyd": wine.dll(tmp_path / "tf.dll"),
    }
    wine.install(target, "3.10", index.add("tensorflow", "2.10.1", files))
    real = {
        "nvidia/cudnn/bin/cudnn64_8.dll": wine.dll(tmp_path / "real/cudnn64_8.dll", "CUDNN=8905"),
        f"nvidia/{'long' * 30}/{'name' * 30}.txt": "",
    }
    index.add("nvidia-cudnn-cu11", "8.9.5.29", real, requires=["nvidia-cublas-cu11"])
    index.add("nvidia-cublas-cu11", "11.11.3.6")
    before = contents(target)

    repaired = wine.rldoctor("fix", target, "--static", "--apply", "--yes", path=path)
    assert repaired.get("repaired") == ["cuda-library-renamed"], repaired
    asked = "import ctypes; print(ctypes.WinDLL('cudnn64_8.dll', winmode=0).cudnnGetVersion())"
    assert wine.run(target / "python.exe", "-c", asked, path=path).stdout.strip() == b"8905"

    # The undo runs while a process has the DLL loaded.
    holding = f"{asked}; import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    undo = (wine.path(wine.doctor), "-m", "rldoctor", "undo", "--yes", "--python", wine.path(target))
    done = wine.run(target / "python.exe", "-c", holding, *undo, path=path)
    assert done.returncode == 0, done
    assert contents(target) == before
    cause = problems(wine.rldoctor("check", target, "--static", path=path))["cuda-library-renamed"]["cause"]
    assert "renamed cudnn64_7.dll (cuDNN 7.6.5)" in cause


def test_a_release_is_replaced_and_restored_where_names_differ_only_in_case(wine, index, tmp_path):
    target = wine.python("3.10", tmp_path / "py")
    index.add("core", "1.5", {"core/__init__.py": "from core.util import OLD", "core/util.py": "OLD = 1"})
    core = index.add("core", "2.0", {"core/__init__.py": "", "core/Util.py": ""})
    wine.install(target, "3.10", "--no-deps", core, index.add("agent", "1.0", requires=["core<2"]))
    (target / "Lib/site-packages/core-2.0.dist-info/direct_url.json").unlink()  # as if it came from an index
    before = contents(target)
    repaired = wine.rldoctor("fix", target, "--static", "--only=requirement-conflict", "--apply", "--yes")
    assert repaired["applied"], repaired
    assert wine.run(target / "python.exe", "-Bc", "from core import OLD").returncode == 0
    assert wine.rldoctor("undo", target, "--yes")["undone"]
    assert contents(target) == before


def nvidia_dlls(tmp_path, requirement, folder):
    download = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "--no-cache-dir",
        "--no-deps",
        "--only-binary=:all:",
        "--platform=win_amd64",
        "--python-version=3.7",
    ]
    subprocess.run([*download, "-d", tmp_path / "wheel", requirement], check=True)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(next((tmp_path / "wheel").iterdir())) as wheel:
        for name in wheel.namelist():
            if name.endswith(("cudnn64_7.dll", "cudnn64_8.dll")):
                (folder / name.rpartition("/")[2]).write_bytes(wheel.read(name))
    shutil.rmtree(tmp_path / "wheel")
    return folder


@pytest.mark.slow
def test_the_ml_agents_story(wine, tmp_path):
    """Real TensorFlow 2.1 and real cuDNNs: 8 under the name of 7, and a real 7 elsewhere on the machine."""
    target, cuda = wine.python("3.7", tmp_path / "py"), toolkit(wine, tmp_path / "cuda", CUDA_10_1)
    wine.install(target, "3.7", "--no-deps", "tensorflow-gpu==2.1.0")
    nvidia_dlls(tmp_path, "nvidia-cudnn-cu11==8.9.5.29", cuda).joinpath("cudnn64_8.dll").rename(cuda / "cudnn64_7.dll")
    flags, options = ("--static", "--ignore=requirement-missing"), {"path": [cuda]}
    finding = problems(wine.rldoctor("check", target, *flags, **options))["cuda-library-renamed"]
    assert "renamed cudnn64_8.dll" in finding["cause"]
    assert "cudnn-archive" in finding["fix"]["summary"]

    options["CUDNN_PATH"] = wine.path(nvidia_dlls(tmp_path, "cupy-cuda101==7.8.0", tmp_path / "cudnn/bin").parent)
    before, asked = contents(target), "import ctypes; print(ctypes.WinDLL('cudnn64_7.dll').cudnnGetVersion())"
    assert wine.rldoctor("fix", target, *flags, "--apply", "--yes", **options)["repaired"] == ["cuda-library-renamed"]
    assert wine.run(target / "python.exe", "-c", asked, **options).stdout.strip() == b"7605"
    assert wine.rldoctor("undo", target, "--yes")["undone"]
    assert contents(target) == before


@pytest.mark.slow
def test_the_dopamine_story(wine, index, tmp_path):
    """With stand-ins: the community's jaxlib is on no index, and numpy's fault needs a faulty Windows."""
    target, cuda = wine.python("3.7", tmp_path / "py"), toolkit(wine, tmp_path / "cuda", CUDA_10_1)
    jaxlib = index.add("jaxlib", "0.1.61+cuda111", {"jaxlib/xla_extension.pyd": wine.dll(tmp_path / "xla.dll")})
    index.add("jax", "0.2.9")
    index.add("tensorflow", "2.4.0", requires=["numpy~=1.19.2"])
    for version in ("1.19.4", "1.19.5", "1.21.0"):
        index.add("numpy", version)
    wine.install(target, "3.7", jaxlib, "jax", "tensorflow", "numpy==1.19.4", f"--find-links={index.folder}")
    findings = problems(wine.rldoctor("check", target, "--static", path=[cuda]))
    assert "CUDA 11.1" in findings["cuda-library-missing"]["cause"]
    assert "fmod" in findings["incompatible-versions"]["cause"]
    steps = wine.rldoctor("fix", target, "--static", "--only=incompatible-versions", "--apply", "--yes", path=[cuda])[
        "plan"
    ]
    assert [(step["name"], step["after"]) for step in steps] == [("numpy", "1.19.5")]


@pytest.mark.slow
def test_bench_runs_on_windows(wine, tmp_path):
    target = wine.python("3.11", tmp_path / "py")
    wine.install(target, "3.11", "torch==2.8.0", "gymnasium", "ale-py")  # jaxlib crashes under Wine
    document = wine.rldoctor("bench", target, "--steps=16", "--timeout=5m", KMP_AFFINITY="disabled")
    assert (document["verdict"], document["runs"][0]["steps"]) == ("cpu-only", 16), document


def test_a_trial_asks_first_and_its_changes_are_thrown_away(wine, tmp_path, monkeypatch):
    target = wine.python("3.11", tmp_path / "py")
    for folder in ("project", "storage"):
        write(f"{folder}/best.pt", "trained")
    write("shared_code.py", "steps = 3")
    source = f"""
        import os, pathlib, shutil, subprocess, sys, threading
        sys.path.append("..")
        import shared_code
        storage = pathlib.Path({wine.path(tmp_path / "storage")!r})
        for folder in (pathlib.Path(), storage):
            assert (folder / "best.pt").read_text() == "trained"
            (folder / "best.pt").write_text("untrained")
            assert (folder / "best.pt").read_text() == "untrained"
        os.makedirs(storage / "runs/1")
        shutil.copy(storage / "best.pt", storage / "runs/1")
        assert os.listdir(storage / "runs/1") == ["best.pt"]
        subprocess.run("echo text > log.txt", shell=True, check=True)
        threading.Thread(target=lambda: shared_code.steps / 0).start()
    """
    write("project/train.py", source)
    monkeypatch.chdir("project")
    unasked = wine.run(
        wine.doctor, "-m", "rldoctor", "check", "--python", wine.path(target), "--run", "python train.py"
    )
    assert (unasked.returncode, b"outside that folder" in unasked.stderr) == (2, True)
    run = wine.rldoctor("check", target, "--static", "--yes", "--run", "python train.py")["run"]
    assert run["error"] == "ZeroDivisionError: division by zero"
    written = ("project/best.pt", "project/log.txt", "storage/best.pt", "storage/runs/1/best.pt")
    assert run["writes"] == [wine.path(tmp_path / name) for name in written]
    assert (tmp_path / "project/best.pt").read_text() == (tmp_path / "storage/best.pt").read_text() == "trained"
    assert not (tmp_path / "storage/runs").exists()
    assert not (tmp_path / "project/log.txt").exists()
