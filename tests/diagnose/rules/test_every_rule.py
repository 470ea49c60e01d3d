"""Each rule against a fault, and against a healthy near miss."""

import pytest
from support.snapshots import SITE, build, card, package, python, snapshot

from rldoctor.diagnose.rules.engine import diagnose
from rldoctor.model.snapshot import (
    CondaPackage,
    CudaLibrary,
    Damage,
    Driver,
    Gpu,
    Host,
    Kernel,
    LoadFault,
    Overlap,
    PciDevice,
    Probe,
    Shadow,
)
from rldoctor.registry.rules import Case, all_rules


def on_bus(driver=None, **fields):
    return Host(cards=[PciDevice("0000:01:00.0", "nvidia", driver)], **fields)


def tensorflows(winner, versions=("1.14.0", "1.14.0")):
    names = ["tensorflow", "tensorflow-gpu"]
    overlap = Overlap(names, list(versions), [9 * (name == winner) for name in names], 9, "tensorflow/x.so", True)
    return snapshot(*map(package, names, versions), package("agent", "1", "tensorflow"), overlaps=[overlap])


def cudnn(sm=75, **fields):
    library = CudaLibrary(
        "cudnn",
        "libcudnn.so.9",
        **{
            "path": "/opt/libcudnn.so.9",
            "via": "LD_LIBRARY_PATH",
            "true_name": "libcudnn.so.9",
            "version": "9.3.0",
            **fields,
        },
    )
    return snapshot(
        builds=[build("tensorflow", "2.18.0", "12.5", ["sm_60", "sm_70"], cudnn="9.3", libraries=[library])],
        driver=card(sm),
    )


def fault(kind, essential=True, library="libGL.so.1", **fields):
    found = LoadFault(
        kind=kind,
        distribution="viewer",
        module="viewer._core",
        needed_by="/env/_core.so",
        library=library,
        essential=essential,
        **{"path": "/opt/libGL.so.1", "via": "LD_LIBRARY_PATH", "details": ["GLIBC_2.99", "x86_64"], **fields},
    )
    return snapshot(package("viewer"), load_faults=[found], host=Host(package_manager="apt"))


def ran(error="", *others, outcome=None, **fields):
    probe = Probe("agent", "agent", outcome or ("raised" if error else "ok"), error=error, blamed=["agent"], **fields)
    return snapshot(package("agent"), *others, probes=[probe], live=True)


def jax(jaxlib, *others):
    return snapshot(
        package("jaxlib", jaxlib),
        *others,
        builds=[build("jax", "0.6.2", None, accelerator="cpu", minimum_jaxlib="0.6.1")],
    )


def notebook(on_gpu):
    return snapshot(
        builds=[build()], driver=card(), host=Host(hosted="colab"), kernel=Kernel({"torch": "2.6.0+cu124"}, on_gpu)
    )


MIG = {"cuda": 100, "visible": [], "gpus": [Gpu("A100", 80, "GPU-1", mig=True)]}
# id: the fault, words that must be said of it, the near miss
CASES = {
    "repair-interrupted": (
        snapshot(unfinished_repair=True),
        "undo",
        snapshot(package("a", damage=Damage(modified=["a/x.py"]))),
    ),
    "python-too-old": (snapshot(interpreter=python("2.7.18")), "2.7.18", snapshot(interpreter=python("3.5.6"))),
    "python-startup-broken": (
        snapshot(interpreter=python(startup_fault="x"), variables={"PYTHONHOME": "/a"}),
        "PYTHONHOME=/a",
        snapshot(variables={"PYTHONHOME": "/env"}),
    ),
    "foreign-pip": (
        snapshot(package("pip"), host=Host(pip="/usr/bin/pip", pip_interpreter="/usr/bin/python3")),
        "python -m pip",
        snapshot(host=Host(pip="/usr/bin/pip")),
    ),
    "not-examined": (snapshot(gaps=["/x cannot be read"]), "/x", snapshot(interpreter=python(user_site="/x"))),
    "restart-needed": (
        snapshot(package("numpy", "1.26.4"), kernel=Kernel({"numpy": "2.0.2"})),
        "2.0.2 in memory",
        notebook(["torch"]),
    ),
    "gpu-held-unused": (notebook([]), "torch", notebook(["torch"])),
    "module-shadowed": (
        snapshot(package("gym"), shadows=[Shadow("gym", "/p/gym.py", "working folder", "gym")]),
        "gym.py",
        snapshot(package("gym", "0.20"), shadows=[Shadow("gym", "/p/gym", "checkout", "gym")]),
    ),
    "driver-hung": (snapshot(driver=Driver("hung", "unasked")), "reboot", snapshot(driver=card(cuda="unasked"))),
    "nouveau-in-use": (snapshot(host=on_bus("nouveau")), "nouveau", snapshot(host=on_bus("nvidia"), driver=card())),
    "secure-boot-blocks-driver": (
        snapshot(host=on_bus(secure_boot=True, module_installed=True), driver=Driver(9, 100)),
        "Secure Boot",
        snapshot(host=on_bus("nvidia", secure_boot=True, kernel_module="535"), driver=card()),
    ),
    "driver-not-loaded": (snapshot(host=on_bus(), driver=Driver(9, 100)), "No module is built", snapshot()),
    "driver-missing": (snapshot(host=on_bus()), "0000:01:00.0", snapshot(host=on_bus("vfio-pci"))),
    "driver-library-mismatch": (
        snapshot(driver=card(cuda=804, library="/compat/libcuda.so.1")),
        "/compat/",
        snapshot(driver=card(cuda_version="13.0")),
    ),
    "driver-stub": (
        snapshot(driver=card(cuda=34, library="/stubs/libcuda.so")),
        "/stubs/",
        snapshot(driver=Driver("absent", 34)),
    ),
    "fabric-manager-stopped": (
        snapshot(driver=card(cuda=802)),
        "535.104.05",
        snapshot(driver=card(gpus=[Gpu("A100-SXM4", 80, f"GPU-{n}") for n in range(8)])),
    ),
    "cuda-init-failed": (snapshot(driver=card(cuda=999)), "999", snapshot(driver=Driver(0, 100))),
    "gpu-permission-denied": (
        snapshot(host=Host(denied_devices=["/dev/nvidiactl"])),
        "/dev/nvidiactl",
        snapshot(host=Host(denied_devices=["/dev/kfd"])),
    ),
    "gpu-hidden": (
        snapshot(driver=card(cuda=100), variables={"CUDA_VISIBLE_DEVICES": "3"}),
        "'3'",
        snapshot(driver=card(), variables={"CUDA_VISIBLE_DEVICES": "0,7"}),
    ),
    "mig-without-instance": (
        snapshot(driver=card(**MIG)),
        "MIG",
        snapshot(driver=card(gpus=[Gpu("A100", 80, mig=True, mig_instances=1)])),
    ),
    "gpu-not-passed-in": (
        snapshot(host=on_bus("nvidia", container=True)),
        "--gpus all",
        snapshot(host=Host(container=True)),
    ),
    "no-gpu": (snapshot(), "required", snapshot(probes=[Probe("torch", "torch", "ok", gpu=True)])),
    "gpu-not-nvidia": (
        snapshot(builds=[build(accelerator="rocm")], driver=card()),
        "ROCm",
        snapshot(builds=[build()], host=Host(cards=[PciDevice("0", "amd", "amdgpu")])),
    ),
    "cpu-build-shadows-gpu": (tensorflows("tensorflow"), "agent pulled tensorflow in", tensorflows("tensorflow-gpu")),
    "overlapping-distributions": (
        tensorflows("tensorflow", ("2.3.0", "1.14.0")),
        "--choose",
        tensorflows("tensorflow-gpu"),
    ),
    "interrupted-install": (
        snapshot(package("a", "1", "scipy"), leftovers=[f"{SITE}/~cipy-1.11.4.dist-info"]),
        "scipy==1.11.4",
        snapshot(package("a", "1", "scipy"), package("scipy")),
    ),
    "duplicate-distribution": (
        snapshot(package("six", "1.15"), package("six", "1.16")),
        "1.15 and 1.16",
        snapshot(package("six", "1.16"), package("six", "1.15", metadata="/x/six.egg-info")),
    ),
    "damaged-files": (
        snapshot(package("a", damage=Damage(truncated=["a/x.so"], loses_code=True))),
        "a/x.so",
        snapshot(package("a", damage=Damage(modified=["a/x.py"]))),
    ),
    "unreadable-metadata": (
        snapshot(package("a", unreadable="its METADATA is missing")),
        "METADATA",
        snapshot(package("a")),
    ),
    "pip-over-conda": (
        snapshot(
            package("numpy", "1.20.0", installer="pip"),
            package("h5py", "3.7", "numpy", installer="conda", numpy_abi=1),
            conda=[CondaPackage("numpy", "1.26.4", "", "numpy")],
        ),
        "conda lists numpy 1.26.4",
        snapshot(package("pip", "25.0", installer="pip"), conda=[CondaPackage("pip", "23.1", "", "pip")]),
    ),
    "wrong-python-abi": (
        snapshot(package("a", foreign_extensions=["a/x.cpython-38-x86_64-linux-gnu.so"])),
        "cpython-38",
        snapshot(package("a")),
    ),
    "numpy-abi-mismatch": (
        snapshot(package("numpy", "2.1.0"), package("a", numpy_abi=1)),
        "numpy<2",
        snapshot(package("numpy", "1.26.4"), package("a", numpy_abi=2)),
    ),
    "jax-version-mismatch": (
        jax("0.6.2", package("jax-cuda12-plugin", "0.6.1")),
        "0.6.1",
        jax("0.6.1", package("jax-cuda12-plugin", "0.6.1")),
    ),
    "protobuf-mismatch": (
        snapshot(package("protobuf", "4.25.0"), package("a", protobuf_needs=">=5.27.2")),
        "too old",
        snapshot(
            package("protobuf", "4.25.0"),
            package("a", protobuf_needs="<4"),
            variables={"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
        ),
    ),
    "cpu-only-build": (
        snapshot(builds=[build(accelerator="cpu")], driver=card()),
        "torch===2.6.0",
        snapshot(builds=[build(accelerator="cpu")]),
    ),
    "driver-too-old": (
        snapshot(builds=[build(version="2.14.1", cuda="13.0")], driver=card()),
        "2.14.1+cu126",
        snapshot(builds=[build(cuda="12.8")], driver=card()),
    ),
    "gpu-not-in-build": (
        snapshot(builds=[build()], driver=card(120, "580.65", "13.0")),
        "sm_120",
        snapshot(builds=[build()], driver=card(89)),
    ),
    "build-unknown": (
        snapshot(builds=[build(kernels=())], driver=card()),
        "not known",
        snapshot(builds=[build(kernels=())]),
    ),
    "cuda-library-renamed": (cudnn(true_name="libcudnn.so.8", version="8.9.7"), "renamed libcudnn.so.8", cudnn()),
    "cuda-library-missing": (cudnn(path=None, true_name=None, version=None), "libcudnn.so.9", cudnn()),
    "cudnn-mismatch": (cudnn(61, version="9.12.0"), "dropped", cudnn(61, version="9.10.2")),
    "library-shadowed": (
        fault("symbol", better_copy="/env/libGL.so.1"),
        "take /opt off LD_LIBRARY_PATH",
        fault("symbol", False, better_copy="/env/libGL.so.1"),
    ),
    "missing-system-library": (fault("missing"), "libgl1", fault("missing", False)),
    "missing-symbol-version": (fault("version"), "GLIBC_2.99", fault("version", False)),
    "undefined-symbol": (fault("symbol"), "undefined symbol", fault("symbol", False)),
    "wrong-architecture": (
        fault("architecture", details=["aarch64", "x86_64"]),
        "aarch64",
        fault("architecture", False),
    ),
    "incompatible-versions": (
        snapshot(package("stable-baselines", "2.10.0"), package("tensorflow-cpu", "2.3.0")),
        "tensorflow-cpu<2",
        snapshot(
            package("stable-baselines", "2.10.0"), package("tensorflow-gpu", "1.15.0"), interpreter=python("3.7.16")
        ),
    ),
    "requirement-missing": (
        snapshot(package("a", "1", "b[x]"), package("b", "1", 'c; extra == "x"')),
        "b 1 requires c",
        snapshot(
            package("a", "1", "opencv-python", 'c; extra == "x"', 'd; os_name == "nt"'),
            package("opencv-python-headless"),
        ),
    ),
    "requirement-conflict": (
        snapshot(package("a", "1", "b<2"), package("b", "2.0")),
        "b<2",
        snapshot(package("a", "1", "b==2.0"), package("b", "2.0+cpu")),
    ),
    "python-unsupported": (
        snapshot(package("a", requires_python="<3.11")),
        "<3.11",
        snapshot(package("a", requires_python=">=3.6.*")),
    ),
    "framework-missing": (
        snapshot(package("mlagents", "0.28.0")),
        "torch",
        snapshot(package("mlagents", "0.28.0"), package("torch", "1.8.1")),
    ),
    "atari-roms-missing": (
        snapshot(package("atari-py"), atari_roms={"atari-py": 1}),
        "import_roms",
        snapshot(package("atari-py"), atari_roms={"atari-py": 60}),
    ),
    "no-display": (
        snapshot(package("mujoco"), variables={"MUJOCO_GL": "glfw"}),
        "osmesa",
        snapshot(package("mujoco"), variables={"MUJOCO_GL": "egl"}),
    ),
    "removed-name": (
        ran("ImportError: cannot import name 'tril' from 'scipy.linalg'", package("scipy", "1.13.0")),
        "scipy<1.13",
        ran("", package("scipy", "1.13.0")),
    ),
    "undeclared-import": (ran("ModuleNotFoundError: No module named 'yaml'"), "install pyyaml", ran()),
    "import-failed": (ran("the process was killed by SIGSEGV", outcome="crashed"), "SIGSEGV", ran(outcome="skipped")),
    "numbers-wrong": (
        snapshot(
            builds=[build()],
            driver=card(),
            probes=[Probe("torch", "torch", "raised", "use", "a sum came out as 0", gpu=True, wrong_numbers=True)],
        ),
        "wrong numbers on the GPU",
        snapshot(builds=[build()], driver=card(), probes=[Probe("torch", "torch", "ok", gpu=True)]),
    ),
    "gpu-not-used": (
        snapshot(builds=[build()], driver=card(), probes=[Probe("torch", "torch", "ok", gpu=False)]),
        "ran on the CPU",
        snapshot(builds=[build()], probes=[Probe("torch", "torch", "ok", gpu=False)]),
    ),
}


# The modules whose rules are tested here. Each other module of rules has a test file of its own.
MODULES = """
    binary_interfaces cuda_builds cuda_libraries devices driver files interpreter loader notebook overlaps requirements
    rl_stack shadows
""".split()  # noqa: SIM905


def test_every_rule_has_a_case():
    ours = {id for id, rule in all_rules().items() if rule.check.__module__.rpartition(".")[2] in MODULES}
    assert ours <= set(CASES) <= set(all_rules())


@pytest.mark.parametrize("id", CASES)
def test_the_fault_is_named_first(id):
    sick, words, _ = CASES[id]
    first = diagnose(Case(sick, require_gpu=id == "no-gpu"))[0]
    assert (first.id, first.severity != "info") == (id, True)
    assert words.lower() in str(first.as_json()).lower()


# The notes that a near miss rightly gets. Every other near miss gets no finding at all.
NOTES = {
    "foreign-pip": ["foreign-pip"],
    "module-shadowed": ["module-shadowed"],
    "driver-stub": ["driver-stub"],
    "gpu-not-nvidia": ["gpu-not-nvidia"],
    "cpu-build-shadows-gpu": ["overlapping-distributions"],
    "overlapping-distributions": ["overlapping-distributions"],
    "pip-over-conda": ["pip-over-conda"],
}


@pytest.mark.parametrize("id", CASES)
def test_the_near_miss_raises_no_alarm(id):
    found = diagnose(Case(CASES[id][2], require_gpu=id == "no-gpu"))
    assert [(each.id, each.severity) for each in found] == [(note, "info") for note in NOTES.get(id, [])]


def test_two_unrelated_faults_stay_apart():
    sick = snapshot(
        package("numpy", "2.1.0"),
        package("old", "1", "numpy<2", numpy_abi=1),
        package("agent", "1", "core<2"),
        package("core", "2.0"),
    )
    found = [(each.id, each.packages, [s.packages for s in each.symptoms]) for each in diagnose(Case(sick))]
    assert found == [
        ("numpy-abi-mismatch", ("old", "numpy"), [("old", "numpy")]),
        ("requirement-conflict", ("agent", "core"), []),
    ]


def test_the_way_that_upsets_no_other_package_is_printed():
    def printed(*others):
        sick = snapshot(package("agent", "2.3", "core<1"), package("core", "1.1"), *others)
        fix = diagnose(Case(sick))[0].fix
        return fix.summary, fix.commands

    assert printed(package("other", "1", "core>=0.5")) == (
        "install core<1, or upgrade agent",
        ("uv pip install --python /env/bin/python 'core<1'",),
    )
    assert printed(package("other", "1", "core>=1")) == (
        "upgrade agent, or install core<1",
        ("uv pip install --python /env/bin/python 'agent>2.3'",),
    )


def test_symptoms_fold_under_their_cause():
    sick = ran("ImportError: numpy.core.multiarray failed to import", package("numpy", "2.1.0"))
    sick.distributions[0].numpy_abi, sick.distributions[0].requires = 1, ["numpy<2"]
    (root,) = diagnose(Case(sick))
    assert (root.id, [each.id for each in root.symptoms]) == (
        "numpy-abi-mismatch",
        ["requirement-conflict", "import-failed"],
    )


def test_the_framework_that_the_rl_library_uses_comes_first():
    builds = [build("tensorflow", "2.18.0", accelerator="cpu"), build(accelerator="cpu")]
    findings = diagnose(Case(snapshot(package("stable-baselines3", "2.6.0"), builds=builds, driver=card())))
    assert [(f.packages[0], f.severity) for f in findings] == [("torch", "warning"), ("tensorflow", "info")]
    assert "stable-baselines3 trains with torch" in findings[1].cause


def test_ptx_from_a_toolkit_newer_than_the_driver_cannot_run():
    def severity(cuda_version):
        builds = [build("tensorflow", "2.18.0", "12.5", ["sm_80", "compute_80"])]
        return diagnose(Case(snapshot(builds=builds, driver=card(90, cuda_version=cuda_version))))[0].severity

    assert (severity("12.2"), severity("12.8")) == ("error", "info")


def test_torchvision_is_kept_in_step_with_a_new_torch():
    sick = snapshot(
        package("torchvision", "0.21.0", "torch==2.6.0"), builds=[build()], driver=card(120, "580.65", "13.0")
    )
    remedies = diagnose(Case(sick))[0].fix.remedies
    assert remedies[0].require == ("torch==2.7.1+cu128", "torchvision==0.22.1+cu128")
    assert ("torch===2.8.0", "torchvision===0.23.0") in [remedy.require for remedy in remedies]
