import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from pydantic import TypeAdapter

from rldoctor.base.probes import live
from rldoctor.matrices import lookup
from rldoctor.matrices.signature_files import Signature
from rldoctor.matrices.tables import FILES, Conflict, CudaFile, Library, table
from rldoctor.model.conflicts import can_both_hold
from rldoctor.model.requirements import allows
from rldoctor.registry.catalogue import signatures
from rldoctor.registry.rules import all_rules

clauses = st.builds(
    str.format,
    st.sampled_from(["<{}.{}", "<={}.{}", ">{}.{}", ">={}.{}", "=={}.{}", "!={}.{}", "~={}.{}", "=={}.{}.*"]),
    st.integers(1, 3),
    st.integers(0, 3),
)
specifiers = st.lists(clauses, min_size=1, max_size=2).map(",".join)


@pytest.mark.parametrize("row", FILES, ids=FILES.values())
def test_every_row_fits_its_schema_and_has_a_source(row):
    assert table(row)
    assert len(set(table(row))) == len(table(row))
    assert all(each.source for each in TypeAdapter(list[row]).validate_python(list(table(row))))


def test_a_conflict_is_written_once_for_a_whole_family():
    assert [row.package for row in table(Conflict) if lookup.family(row.package) != row.package] == []


def test_requirements_in_the_tables_parse():
    assert all(Requirement(row.needs) and SpecifierSet(row.versions) is not None for row in table(Conflict))
    assert all(Requirement(row.wheel) for row in table(CudaFile) if row.wheel)
    assert all(hasattr(live, f"use_{row.exercise}") for row in table(Library) if row.exercise)


@given(specifiers, specifiers)
def test_two_specifiers_can_both_hold_exactly_when_some_version_meets_both(first, second):
    versions = [f"{major}.{minor}{patch}" for major in range(5) for minor in range(5) for patch in ("", ".1")]
    assert can_both_hold(first, second) == any(allows(f"{first},{second}", version) for version in versions)


def test_signatures_fit_their_schema_and_refer_to_what_exists():
    ids, adapter = [each.id for each in signatures()], TypeAdapter(Signature)
    assert len(set(ids)) == len(ids)
    for each in signatures():
        assert adapter.validate_python(vars(each)).source.startswith("http")
        assert set(each.supersedes) <= set(ids), each.id
        assert {candidate.finding for candidate in each.candidates} <= {None, *all_rules()}, each.id


@pytest.mark.parametrize(
    ("name", "sm"),
    [
        ("Tesla T4", 75),
        ("NVIDIA GeForce GTX 1080 Ti", 61),
        ("A100-SXM4-40GB", 80),
        ("rtx4090", 89),
        ("RTX 6000 Ada Generation", 89),
        ("Quadro RTX 6000", 75),
        ("NVIDIA RTX 500 Ada Generation Laptop GPU", 89),
        ("NVIDIA RTX 1000 Ada Generation Laptop GPU", 89),
        ("NVIDIA RTX A400", 86),
        ("NVIDIA RTX PRO 3000 Blackwell Generation Laptop GPU", 120),
    ],
)
def test_a_card_is_found_by_any_spelling(name, sm):
    assert lookup.card(name).sm == sm
