from hypothesis import given
from hypothesis import strategies as st

from rldoctor.repair.search.shrinking import last_that_holds


@given(st.integers(0, 40), st.integers(0, 40), st.sets(st.integers(0, 80)))
def test_the_last_good_release_is_found_past_any_that_cannot_be_installed(good, bad, uninstallable):
    asked = []

    def holds(version):
        asked.append(int(version))
        return None if int(version) in uninstallable else int(version) < good

    found = last_that_holds([str(number) for number in range(good + bad)], holds)
    assert found == max(set(range(good)) - uninstallable, default=-1)
    assert len(set(asked) - uninstallable) <= (good + bad).bit_length()
