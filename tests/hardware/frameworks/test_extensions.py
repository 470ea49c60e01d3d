"""Extensions of a small stand-in for torch. Their binaries are real, and so is the loader that judges the repairs."""

import pytest
from support import compile_library, contents, linux_only, problems, report
from support.snapshots import build, card, package, snapshot

from rldoctor.diagnose.collect.snapshot import take_snapshot
from rldoctor.diagnose.rules.engine import diagnose
from rldoctor.model.findings import Finding, Remedy, repair
from rldoctor.model.snapshot import CUDA_HEADERS, CudaToolkit, Extension, Host, Toolchain
from rldoctor.registry.rules import Case
from rldoctor.repair.plan import make_plan
from rldoctor.repair.script import jobs_of
from rldoctor.repair.staging import stage

OLDER, PRESENT, NEWER = "_ZN3c105olderEv", "_ZN3c107presentEv", "_ZN3c105newerEv"
LOADS = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}), os.RTLD_NOW)\n"


@pytest.fixture
def release(env, index, tmp_path):
    """Install torch. Call the result to publish a release of `ops` with a library for each symbol that it is given."""
    c10 = compile_library(tmp_path / "lib/libc10.so", f"void {PRESENT}(void) {{}}")
    files = {
        "torch/__init__.py": LOADS.format("lib/libc10.so"),
        "torch/version.py": "cuda = None",
        "torch/lib/libc10.so": c10,
    }
    env.install(index.add("torch", "2.6.0", files))

    def publish(version, *symbols):
        files = {"ops/__init__.py": "import torch\n" + LOADS.format("libops0.so")}
        for number, symbol in enumerate(symbols):
            source = f"void {symbol}(void); void run(void) {{ {symbol}(); }}"
            files[f"ops/libops{number}.so"] = compile_library(tmp_path / f"libops{number}.so", source, c10)
        return index.add("ops", version, files, ["torch>=2"])

    return publish


@linux_only
def test_fix_installs_the_newest_release_whose_binaries_fit(env, release):
    release("2.0", PRESENT), release("2.1", PRESENT), release("3.0", NEWER)
    before = contents(env.install(release("1.0", OLDER)).folder)
    assert not env.runs("import ops")
    document = report("fix", "--python", env.folder, "--static", "--only", "extension-mismatch", "--apply", "--yes")
    assert [(step["name"], step["after"]) for step in document["plan"]] == [("ops", "2.1")]
    assert env.runs("import ops")
    report("undo", "--python", env.folder, "--yes", status=0)
    assert contents(env.folder) == before


@linux_only
def test_where_no_release_fits_none_is_installed(env, release):
    release("3.0", NEWER)
    document = report(
        "fix", "--python", env.install(release("1.0", OLDER)).folder, "--static", "--only", "extension-mismatch"
    )
    assert document["plan"] == []
    assert "No wheel of ops that was tried fits torch 2.6.0" in problems(document)["repair-not-planned"]["cause"]
    assert problems(document)["extension-mismatch"]["fix"]["commands"][-1].endswith("--no-binary ops ops==1.0")


@linux_only
def test_a_package_with_one_library_for_each_torch_is_sound(env, release):
    env.install(release("1.0", PRESENT, OLDER, NEWER))
    assert diagnose(Case(take_snapshot(env.python, live=False))) == []


@linux_only
def test_an_extension_with_no_kernels_is_seen_to_link_cuda(env, index, release, tmp_path):
    cuda_side = compile_library(tmp_path / "lib/libc10_cuda.so")
    library = compile_library(tmp_path / "libcopy.so", "void run(void) {}", "-Wl,--no-as-needed", cuda_side)
    env.install(index.add("copier", "1.0", {"copier/libcopy.so": library}, ["torch"]), release("1.0", OLDER))
    extensions = take_snapshot(env.python, live=False).extensions
    assert {each.distribution: each.links_cuda for each in extensions} == {"copier": True, "ops": False}


def test_a_wheel_that_is_on_no_index_is_planned_and_fetched_by_its_url(env, index, tmp_path):
    env.install(index.add("ops", "1.0"))
    wheel = index.add("ops", "2.0")
    wheel.rename(index.folder / "ops-2.0+cu12torch2.6-py3-none-any.whl")
    remedy = Remedy(require=(f"ops @ {index.url}/ops-2.0+cu12torch2.6-py3-none-any.whl",))
    before = take_snapshot(env.python, live=False)
    plan = make_plan(before, [Finding("error", "", "", repair("", remedy))])
    assert [(change.after, change.pin) for change in plan.changes] == [("2.0", remedy.require[0])]
    assert str(env.site / "ops/__init__.py") in stage(
        jobs_of(plan, before).pip, remedy, before.interpreter, str(tmp_path / "staged")
    )


def findings(distribution, extension=None, torch=None, sm=86, **fields):
    extensions = [Extension(distribution.name, **extension)] if extension else []
    machine = {"driver": card(sm, "580.95", "13.0"), "host": Host(package_manager="apt")}
    return diagnose(Case(snapshot(distribution, builds=[torch or build()], extensions=extensions, **machine, **fields)))


def toolchain(cuda="12.4", **fields):
    toolkit = CudaToolkit("/cuda", cuda, True, [75, 86], 13, dict.fromkeys(CUDA_HEADERS, "/cuda/include"))
    return Toolchain([toolkit], **{"compiler": "c++", "gcc": 12, "free_memory": 20 << 30, "cores": 8, **fields})


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [
        (package("torchrl", "0.6.0"), "torchrl==0.7.2"),
        (package("xformers", "0.0.30", "torch==2.7.0"), "xformers==0.0.29.post3"),
        (
            package("flash-attn", "2.8.3"),
            "/flash_attn-2.7.4.post1+cu12torch2.6cxx11abiFALSE-cp311-cp311-linux_x86_64.whl",
        ),
    ],
    ids=str,
)
def test_the_release_that_is_known_to_fit_is_named(installed, wanted):
    symbols = {"missing_symbols": ["_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcEE"]}
    (found,) = findings(installed, symbols, build(cxx11_abi=False))
    assert "the other C++ ABI" in found.cause
    assert found.fix.remedies[0].require[0].endswith(wanted)


@pytest.mark.parametrize(
    ("name", "version", "built_for", "cure"),
    [
        ("bitsandbytes", "0.43.0", "12.1", ["bitsandbytes==0.45.5"]),
        ("bitsandbytes", "0.51.0", "12.1", []),
        ("torchaudio", "2.6.0", "12.6", ["torchaudio===2.6.0"]),
        ("torchvision", "0.21.0", "12.6", []),
        ("torchvision", "0.21.0", "11.8", ["torchvision===0.21.0"]),
    ],
)
def test_each_package_is_as_strict_about_cuda_as_its_own_code(name, version, built_for, cure):
    found = findings(package(name, f"{version}+cu000" if name.startswith("torch") else version), {"cuda": [built_for]})
    assert [each.fix.remedies[0].require[0] for each in found] == cure


def test_the_build_command_fits_the_card_and_the_memory():
    (found,) = findings(package("flash-attn", "2.8.3"), {"kernels": ["sm_90"]}, toolchain=toolchain())
    assert found.fix.commands[-1].startswith(
        "CUDA_HOME=/cuda TORCH_CUDA_ARCH_LIST=8.6 MAX_JOBS=2 FLASH_ATTENTION_FORCE_BUILD=TRUE FLASH_ATTN_CUDA_ARCHS=80 "
    )
    (found,) = findings(package("flash-attn", "2.8.3"), {"kernels": ["sm_90"]}, sm=75, toolchain=toolchain())
    assert (found.fix.commands, "below sm_80" in found.fix.summary) == ((), True)


@pytest.mark.parametrize(
    ("machine", "words", "command"),
    [
        (toolchain("11.8"), "no nvcc for CUDA 12 and this card, only for 11.8", "cuda-version=12.4"),
        (toolchain(gcc=14), "takes gcc 13 at most", "CXX=g++-13"),
        (toolchain(compiler=None, gcc=None), "no C++ compiler", "g++"),
        (toolchain(python_headers=False), "Python's headers", "python3.11-dev"),
        (toolchain(free_memory=2 << 30), "2.0 GB of memory is free", "MAX_JOBS=1"),
    ],
)
def test_what_a_build_lacks_is_said_first(machine, words, command):
    (found,) = findings(package("flash-attn", "2.8.3"), {"kernels": ["sm_90"]}, toolchain=machine)
    assert words in found.fix.summary
    assert command in " ".join(found.fix.commands)


def test_deepspeed_needs_an_nvcc_of_torchs_major_release():
    found = [findings(package("deepspeed"), toolchain=toolchain(cuda)) for cuda in ("12.1", "13.0")]
    assert [[each.id for each in said] for said in found] == [[], ["extension-cannot-compile"]]
    assert found[1][0].fix.commands[-1].startswith("export CUDA_HOME=/env/cuda ")
