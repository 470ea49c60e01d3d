import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from rldoctor.diagnose.collect.records import Entry, parse_record

paths = st.text(st.sampled_from('ab/., "é日'), min_size=1)


@given(st.lists(st.tuples(paths, st.sampled_from(["", "sha256=abc"]), st.none() | st.integers(0, 10**12))))
def test_what_an_installer_writes_is_read_back(rows):
    written = io.StringIO()
    csv.writer(written).writerows(rows)
    assert parse_record(written.getvalue()) == ([Entry(*row) for row in rows], 0)


@given(st.text())
def test_every_line_of_any_text_is_an_entry_or_is_counted(text):
    entries, bad = parse_record(text)
    assert len(entries) + bad == sum(bool(line.strip()) for line in text.splitlines())
