import pytest

from rldoctor.model.failure import Failure, Raised
from rldoctor.readers.failures.python_version import wanted_python


@pytest.mark.parametrize(
    ("error", "wanted"),
    [
        ("AttributeError: module 'time' has no attribute 'clock'", "older"),
        ("ImportError: cannot import name 'gcd' from 'fractions'", "older"),
        ("ImportError: cannot import name 'Mapping' from 'collections'", "older"),
        ("ModuleNotFoundError: No module named 'imp'", "older"),
        ("AttributeError: module 'functools' has no attribute 'cache'", "newer"),
        ("ModuleNotFoundError: No module named 'dataclasses'", "newer"),
        ("AttributeError: module 'numpy' has no attribute 'int'", None),
    ],
)
def test_a_name_that_python_lacks_shows_which_way_to_go(error, wanted):
    assert wanted_python(Failure(chain=[Raised(*error.split(": "))])) == wanted
