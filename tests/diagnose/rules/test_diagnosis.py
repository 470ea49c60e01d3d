"""What a whole diagnosis says, beyond any one rule."""

from support.snapshots import package, snapshot

from rldoctor.diagnose.diagnosis import Criteria, judge
from rldoctor.model.snapshot import Probe


def test_a_package_that_is_only_suspected_keeps_its_tick():
    crash = Probe("mujoco", "mujoco", "crashed", error="SIGSEGV")
    saved = snapshot(package("mujoco", "3.1", "numpy"), package("numpy", "1.26.4"), probes=[crash], live=True)
    report = judge(saved, Criteria()).report()
    assert not report.ok
    assert report.checklist["numpy 1.26.4"] is None


def test_a_known_conflict_is_found_in_whichever_stand_in_has_it():
    opencvs = package("opencv-python", "4.11.0.86"), package("opencv-python-headless", "4.8.0.76")
    (finding,) = judge(snapshot(*opencvs, package("numpy", "2.1.0")), Criteria()).findings
    assert (finding.id, finding.packages) == ("incompatible-versions", ("opencv-python-headless", "numpy"))


def test_an_error_known_only_by_its_form_lends_its_cure_and_stays_a_warning():
    refusal = Probe("plots", "plots", "raised", error="ImportError: Plots requires numpy>=1.23", known=False)
    (finding,) = judge(snapshot(package("plots"), probes=[refusal], live=True), Criteria()).findings
    assert (finding.severity, finding.title) == ("warning", "plots 1.0 fails")
    assert "that version of numpy" in finding.fix.summary
