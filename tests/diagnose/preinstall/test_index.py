"""`check --resolve` and `recommend` against a real index on loopback."""

import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.diagnose.preinstall.machine import describe_machine
from rldoctor.diagnose.preinstall.vetting import vet_files
from rldoctor.installers.recipes import as_requirements
from rldoctor.model.requirements import allows, parsed
from rldoctor.workflows.recommend.recipes import recipe_of
from rldoctor.workflows.recommend.recommendation import recommend

pytestmark = pytest.mark.uv_messages

OLD_DRIVER, NEW_DRIVER, NEW_CARD = ("T4", "535.104.05"), ("T4", "580.65.06"), ("RTX 5090", "580.65.06")


def machine(described=OLD_DRIVER):
    return describe_machine(None, *described, "3.11", "linux")


def resolved(content, name="r.txt", described=OLD_DRIVER, say=lambda text: None, depth="builds"):
    Path(name).write_text(content)
    findings = vet_files([Path(name)], machine(described), Criteria(), depth=depth, say=say).findings
    return {each.id: each for each in findings}


@pytest.fixture
def stack(index):
    for torch, server in (("2.6.0", "1.0"), ("2.10.0", "2.0"), ("2.14.1", "3.0")):
        index.add("torch", torch)
        index.add("server", server, requires=[f"torch=={torch}"])
    index.add("numpy", "1.26.4"), index.add("numpy", "2.1.2")
    index.add("gym", "0.26.2", requires=["numpy"])
    index.add("agent", "1.0", requires=["gym", "torch"])
    return index


def test_a_framework_behind_a_library_is_judged_at_that_librarys_line(stack):
    assert resolved("numpy\n\nserver")["driver-too-old"].location.line == 3


def test_a_conflict_is_told_in_our_words(stack):
    conflict = resolved("numpy\nserver==1.0\ntorch==2.10.0")["unresolvable"]
    assert (
        conflict.cause == "No set of releases meets server==1.0 and torch==2.10.0. server==1.0 requires torch==2.6.0."
    )
    assert conflict.location.line == 2


def test_an_index_that_refuses_leaves_the_offline_findings(stack):
    stack.refuses = lambda path: True
    assert set(resolved("torch==2.14.1")) == {"driver-too-old", "index-unreachable"}


def test_a_range_does_not_fall_back_to_a_source_release_while_one_with_a_wheel_resolves(stack):
    stack.add_source("trainer", "0.1", {"setup.py": b"raise SystemExit('ancient')"})
    stack.add("trainer", "1.0", requires=["numpy<2"])
    said = []
    assert resolved("numpy\ntrainer", say=said.append) == {}
    assert said == []


@pytest.mark.parametrize(("python", "severity"), [("3.11", "error"), ("3.7", "unknown")])
def test_malformed_metadata_stops_only_the_installers_that_are_strict(index, python, severity):
    index.add("frames", "0.23", requires=["zones (>=2011k)"])
    Path("r.txt").write_text("frames==0.23")
    found = vet_files(
        [Path("r.txt")], describe_machine(None, "none", None, python, "linux"), Criteria(), depth="builds"
    )
    assert [each.severity for each in found.findings if "malformed" in each.cause] == [severity]


def test_a_build_that_fails_as_the_tables_say_is_told_once(index):
    index.add_source("gym", "0.21.0", {"pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "absent"'})
    Path("r.txt").write_text("gym==0.21.0")
    findings = vet_files([Path("r.txt")], machine(), Criteria(), depth="builds").findings
    assert [each.title for each in findings if each.id == "build-fails"] == ["gym 0.21.0 cannot be installed"]


def test_a_pin_with_no_wheel_is_not_also_called_a_conflict(stack):
    assert list(resolved("numpy==1.19.5")) == ["no-wheel"]


def test_a_python_without_its_patch_release_is_a_late_one(index):
    index.add("agent", "1.0", requires=['absent; python_full_version < "3.11.1"'])
    assert resolved("agent") == {}


def test_build_code_runs_only_if_asked_for_and_is_announced_first(index, tmp_path):
    ran, source = tmp_path / "ran", tmp_path / "old-1.0"
    backend = f"open({str(ran)!r}, 'w')\nraise RuntimeError('no compiler')\n"
    index.add("backend", "1.0", {"backend.py": backend})
    source.mkdir()
    (source / "pyproject.toml").write_text('[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n')
    (index.folder / "old").mkdir()
    with tarfile.open(index.folder / "old/old-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    resolved("old", depth="index")
    assert not ran.exists()
    said = []
    failure = resolved("old", say=lambda text: said.append((text, ran.exists())))["build-fails"]
    assert [("build code" in text, had_run) for text, had_run in said] == [(True, False)]
    assert "RuntimeError: no compiler" in failure.cause
    assert "rldoctor-" not in str(failure.as_json())


def test_only_what_an_index_should_have_is_sought_there(stack):
    assert "unresolvable" not in resolved("dependencies: [cudatoolkit=11.8, {pip: [numpy]}]", "environment.yml")
    assert "unresolvable" not in resolved(
        "FROM python:3.11\nRUN pip install server==1.0\nRUN pip install torch==2.10.0", "Dockerfile"
    )


@pytest.mark.parametrize(("need", "is_replaced"), [("torch", False), ("torch>=2.10", True)])
def test_a_release_that_only_conda_has_stays_unless_pip_needs_another(index, need, is_replaced):
    index.add("torch", "2.14.1")
    index.add("agent", "1.0", requires=[need])
    findings = resolved("dependencies: [python=3.11, pytorch==2.1.0, {pip: [agent]}]", "environment.yml")
    assert ("driver-too-old" in findings) == is_replaced
    assert not {"unresolvable", "index-unreachable"} & set(findings)


@pytest.mark.parametrize(
    ("pins", "python", "severity"),
    [("native", None, "unknown"), ("native", "3.11", "error"), ("server==1.0 torch==2.10.0", None, "error")],
)
def test_a_failure_that_rests_on_a_guess_of_an_images_python_is_unknown(stack, pins, python, severity):
    wheel = stack.add("native", "1.0")
    wheel.rename(wheel.with_name("native-1.0-cp36-cp36m-manylinux1_x86_64.whl"))
    Path("Dockerfile").write_text(f"FROM lab/base\nRUN pip install {pins}")
    described = describe_machine(None, *NEW_DRIVER, python, "linux")
    findings = vet_files([Path("Dockerfile")], described, Criteria(), depth="builds").findings
    assert [each.severity for each in findings if each.id == "unresolvable"] == [severity]


def test_a_library_outside_the_tables_is_held_back_to_a_torch_that_fits(stack):
    assert list(map(str, recommend(["server"], machine()).pins)) == ["server==2.0", "torch==2.10.0"]


def test_a_conflict_between_the_users_pins_is_reported(stack):
    chosen = recommend(["server==1.0", "torch==2.10.0"], machine())
    assert chosen.pins == []
    assert "server==1.0 requires torch==2.6.0" in chosen.findings[0].cause


def test_without_an_index_nothing_is_recommended_unless_that_was_asked_for(stack):
    stack.refuses = lambda path: True
    chosen = recommend(["server", "numpy"], machine())
    assert (chosen.pins, [each.id for each in chosen.findings]) == ([], ["index-unreachable"])
    offline = recommend(["server", "numpy"], machine(), offline=True)
    assert [each.id for each in offline.findings] == ["release-unknown"]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(["server", "server>=2", "agent", "gym", "torch>=2.7", "numpy<2"]), min_size=1, max_size=3),
    st.sampled_from([OLD_DRIVER, NEW_DRIVER, NEW_CARD]),
)
def test_a_recommendation_is_pinned_keeps_the_users_pins_and_passes_check(stack, packages, described):
    chosen = recommend(packages, machine(described))
    versions = {pin.name: pin.version for pin in chosen.pins}
    assert all(versions.values())
    for wanted in map(parsed, packages):
        assert allows(wanted.specifier, versions[wanted.name])
    assert resolved(as_requirements(recipe_of(chosen)), described=described, depth="index") == {}


def test_a_source_release_is_unknown_only_while_its_requirements_are(stack):
    for name, version in (("gym", "0.26.1"), ("maze", "1.0")):
        stack.add_source(name, version, {"setup.py": b"raise SystemExit('it was run')"})
    stack.add("cloudpickle", "3.0"), stack.add("gym-notices", "0.1")
    assert resolved("maze", depth="index")["built-from-source"].severity == "unknown"
    assert resolved("gym==0.26.1\nnumpy<2", depth="index")["built-from-source"].severity == "info"
    assert "numpy 2.1.2" in resolved("gym==0.26.1", depth="index")["incompatible-versions"].title


def test_a_library_whose_framework_nothing_brings_is_an_error(stack):
    stack.add("keras", "2.3.1"), stack.add("theano", "1.0")
    assert resolved("keras", depth="index")["framework-missing"].severity == "error"
    assert "framework-missing" not in resolved("keras\ntheano", depth="index")
    project = '[project]\nname = "a"\ndependencies = ["keras"]\noptional-dependencies.cpu = ["theano"]'
    assert "framework-missing" not in resolved(project, "pyproject.toml", depth="index")


def test_a_conflict_with_what_a_source_release_requires_names_both_sides(stack):
    stack.add_source("gym", "0.26.1", {"setup.py": b"raise SystemExit('it was run')"})
    stack.add("cloudpickle", "1.0"), stack.add("gym-notices", "0.1")
    conflict = resolved("gym==0.26.1\ncloudpickle==1.0", depth="index")["unresolvable"]
    assert "Both cloudpickle==1.0 and cloudpickle>=1.2.0 are required" in conflict.cause
