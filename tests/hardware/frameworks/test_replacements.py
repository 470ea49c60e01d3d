"""The build that each framework's module offers, for machines that cannot be had here."""

import pytest
from support.snapshots import build, card, package, python, snapshot

from rldoctor.diagnose.preinstall.forecast import forecast
from rldoctor.diagnose.preinstall.machine import describe_machine
from rldoctor.diagnose.rules.engine import diagnose
from rldoctor.model.findings import Location
from rldoctor.model.snapshot import CudaLibrary
from rldoctor.readers.specs.model import pin_of
from rldoctor.registry.rules import Case

ARM = python("3.12.3", machine="aarch64")
TENSORFLOW_KERNELS = ["sm_60", "sm_70", "sm_80", "sm_89", "compute_90"]


def findings(*distributions, **fields):
    return diagnose(Case(snapshot(*distributions, **fields)))


def cudnn(version):
    return [CudaLibrary("cudnn", "libcudnn.so.9", "/env/x", "RPATH", "nvidia-cudnn-cu12", "libcudnn.so.9", version)]


@pytest.mark.parametrize(
    ("release", "driver", "wanted"),
    [
        ("2.7.1", card(90, "570.86", "12.8"), "torch==2.7.1+cu128"),  # GH200
        ("2.9.0", card(121, "580.95", "13.0"), "torch==2.9.0+cu130"),  # GB10
        ("2.9.1", card(110, "580.00", "13.0"), "torch==2.9.1+cu130"),  # Jetson Thor
        ("2.11.0+cpu", card(90, "580.95", "13.0"), "torch===2.11.0"),
    ],
)
def test_arm_is_offered_a_build_that_has_cuda_on_arm(release, driver, wanted):
    (found,) = findings(interpreter=ARM, builds=[build(version=release, accelerator="cpu")], driver=driver)
    assert found.fix.remedies[0].require == (wanted,)


@pytest.mark.parametrize(
    ("framework", "version", "sm", "words"),
    [("torch", "2.8.0", 87, "JetPack"), ("jax", "0.6.2", 87, "JetPack"), ("tensorflow", "2.18.0", 90, "container")],
)
def test_where_no_wheel_serves_arm_none_is_offered(framework, version, sm, words):
    builds = [build(framework, version, None, accelerator="cpu")]
    (found,) = findings(interpreter=ARM, builds=builds, driver=card(sm, "570.86", "12.8"))
    assert not found.fix.remedies
    assert words in found.fix.summary


def test_a_companion_keeps_its_patch_and_changes_its_build():
    vision = package("torchvision", "0.21.0+cpu", "torch==2.6.0+cpu")
    (found,) = findings(vision, builds=[build(version="2.6.0+cpu", accelerator="cpu")], driver=card())
    assert found.fix.remedies[0].require == ("torch===2.6.0", "torchvision===0.21.0")
    vision = package("torchvision", "0.24.0", "torch==2.9.0")
    (found,) = findings(vision, builds=[build(version="2.9.0", kernels=["sm_70"])], driver=card(61))
    assert found.fix.remedies[0].require == ("torch==2.9.0+cu126", "torchvision==0.24.0+cu126")


def test_the_users_own_torch_is_not_offered_for_replacement():
    (found,) = findings(builds=[build(version="2.6.0a0+git1a2b3c4", accelerator="cpu")], driver=card())
    assert not found.fix.automatic


@pytest.mark.parametrize(
    ("framework", "version", "sm", "refused"),
    [
        ("torch", "9.11.0", 70, True),
        ("torch", "9.10.2", 70, False),
        ("torch", "9.15.1", 75, False),
        ("jax", "9.15.1", 70, False),
    ],
)
def test_torch_alone_refuses_a_new_cudnn_on_volta(framework, version, sm, refused):
    found = findings(builds=[build(framework, cudnn="9.10", libraries=cudnn(version))], driver=card(sm))
    assert [each.fix.remedies[0].require for each in found] == [("nvidia-cudnn-cu12<=9.10.2.21",)] * refused


@pytest.mark.parametrize(
    ("version", "kernels", "sm", "severities"),
    [
        ("2.16.2", TENSORFLOW_KERNELS, 120, ["error"]),
        ("2.20.0", TENSORFLOW_KERNELS, 120, ["error"]),
        ("2.20.0", ["sm_120"], 120, []),
        ("2.20.0", TENSORFLOW_KERNELS, 90, ["info"]),
    ],
)
def test_tensorflows_ptx_fails_on_rtx_50(version, kernels, sm, severities):
    found = findings(builds=[build("tensorflow", version, "12.5", kernels)], driver=card(sm, "580.95", "13.0"))
    assert [each.severity for each in found] == severities
    assert not any(each.fix.remedies for each in found)


@pytest.mark.parametrize(
    ("jax", "jaxlib", "plugin", "sound"),
    [("0.4.35", "0.4.34", "0.4.35", True), ("0.4.35", "0.4.34", "0.4.30", False), ("0.6.2", "0.6.1", "0.6.2", False)],
)
def test_only_a_newer_jaxlib_insists_on_its_own_plugin(jax, jaxlib, plugin, sound):
    installed = [package("jax", jax, f"jaxlib>={jaxlib},<={jax}"), package("jaxlib", jaxlib)]
    found = findings(*installed, package("jax-cuda12-plugin", plugin), builds=[build("jax", jax, "12")], driver=card())
    assert [each.id for each in found] == ([] if sound else ["jax-version-mismatch"])


def test_a_jax_from_before_the_extras_is_offered_the_first_release_that_has_one():
    (found,) = findings(builds=[build("jax", "0.4.8", None, accelerator="cpu")], driver=card())
    assert found.fix.options == ["jax[cuda12]==0.4.22"]
    assert found.fix.remedies[0].require[1] == "nvidia-cudnn-cu12>=8.9,<9"


def described(*lines):
    pins = [pin_of(line, Location("requirements.txt", number)) for number, line in enumerate(lines, 1)]
    predicted = forecast(pins, describe_machine(None, "A100", "580.95", "3.11", "linux"), "3.11")
    return predicted, diagnose(Case(predicted.snapshot))


def test_on_a_described_machine_the_rules_see_two_majors_of_cuda_overwrite_each_other():
    predicted, (found,) = described("torch==2.11.0", "jax[cuda12]==0.6.2")
    assert (found.id, found.severity) == ("overlapping-distributions", "error")
    assert predicted.location(found.packages).line == 2


def test_on_a_described_machine_an_assumed_release_is_only_warned_of():
    severities = [[each.severity for each in described("gym==0.26.2", numpy)[1]] for numpy in ("numpy", "numpy==2.0.2")]
    assert severities == [["warning"], ["error"]]


def test_on_a_described_machine_the_framework_that_has_to_move_is_named():
    (found,) = described("torch==2.6.0", "jax[cuda12]==0.6.2")[1]
    assert (found.id, found.fix.remedies[0].require[0]) == ("cudnn-mismatch", "torch===2.8.0")
