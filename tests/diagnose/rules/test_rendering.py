"""What is said of the frames that libraries tried to draw."""

from support.snapshots import card, package, snapshot

from rldoctor.diagnose.rules.engine import diagnose
from rldoctor.model.snapshot import Rendering
from rldoctor.registry.rules import Case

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
