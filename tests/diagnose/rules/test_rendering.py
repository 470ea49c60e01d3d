"""What is said of the frames that libraries tried to draw."""

from pathlib import Path

import pytest
from support import report
from support.snapshots import card, package, snapshot

from rldoctor.diagnose.rules.engine import diagnose
from rldoctor.model.snapshot import Rendering
from rldoctor.registry.rules import Case

LAVAPIPE = list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
SOFTWARE = Rendering("mujoco", "osmesa", works=True, device="llvmpipe (LLVM 15)")


def found(way, *renderings, **fields):
    seen = snapshot(package("mujoco"), variables={"MUJOCO_GL": way}, renderings=list(renderings), **fields)
    return {finding.id: finding for finding in diagnose(Case(seen))}


def test_the_chosen_way_fails_and_one_that_drew_is_offered():
    broken = Rendering("mujoco", "egl", error="Cannot initialize a EGL device display")
    failed = found("egl", broken, SOFTWARE)["rendering-failed"]
    assert (failed.severity, failed.fix.commands) == ("warning", ("export MUJOCO_GL=osmesa",))
    assert list(found("osmesa", broken, SOFTWARE)) == ["rendering-works"]


def test_software_is_remarked_on_only_beside_a_card():
    assert found("osmesa", SOFTWARE, driver=card())["rendering-works"].title == "Rendering is done in software"
    assert found("osmesa", SOFTWARE)["rendering-works"].fix is None


def test_a_library_that_hides_the_driver_is_the_cause():
    error = "/env/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by /usr/lib/libLLVM-15.so.1)"
    findings = found("egl", Rendering("mujoco", "egl", error="no display", driver_error=error))
    assert list(findings) == ["graphics-driver-hidden"]
    assert "libstdc++.so.6" in findings["graphics-driver-hidden"].title


@pytest.mark.skipif(not LAVAPIPE, reason="needs Mesa's Vulkan driver")
def test_a_real_frame_is_drawn_through_vulkan_where_a_simulator_needs_it(env, index):
    def finding(drivers):
        document = report("check", "--python", env.folder, env={"VK_ICD_FILENAMES": str(drivers)}, status=0)
        return [each for each in document["findings"] if each["id"].startswith("rendering")]

    assert finding(LAVAPIPE[0]) == []
    index.add("sapien", "3.0")
    env.install("sapien")
    assert "sapien through vulkan on llvmpipe" in finding(LAVAPIPE[0])[0]["cause"]
    assert finding("absent.json")[0]["title"] == "sapien can't draw through vulkan"
