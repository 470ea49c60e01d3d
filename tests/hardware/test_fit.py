"""Whatever the card and the driver, the builds that are offered are ones in which the rules find no error."""

from hypothesis import given, settings
from hypothesis import strategies as st
from support.snapshots import build, card, snapshot

from rldoctor.diagnose.rules.engine import diagnose
from rldoctor.hardware.fit import fit
from rldoctor.registry.rules import Case

DRIVERS = [("470.82.01", "11.4"), ("535.104.05", "12.2"), ("570.86.10", "12.8"), ("580.65.06", "13.0")]


@settings(max_examples=30)
@given(st.sampled_from([37, 61, 70, 75, 86, 89, 90, 120]), st.sampled_from(DRIVERS))
def test_a_fitted_build_passes_the_rules(sm, driver):
    machine = card(sm, *driver)
    for fitted in fit(build(), Case(snapshot(driver=machine)))[:3]:
        findings = diagnose(Case(snapshot(builds=[fitted], driver=machine)))
        assert [finding.id for finding in findings if finding.severity == "error"] == []


def test_a_new_card_gets_the_nearest_build_that_has_its_kernels():
    nearest = fit(build(), Case(snapshot(driver=card(120, "580.65.06", "13.0"))))[0]
    assert (nearest.version.partition("+")[0], nearest.cuda) == ("2.7.1", "12.8")
