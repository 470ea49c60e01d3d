import json
from pathlib import Path

import pytest
from support import linux_only, problems, report, rldoctor
from support.ray_cluster import LOOPBACK, ray_cluster
from support.snapshots import build, card, package, snapshot

from rldoctor.base.probes.cluster import in_service
from rldoctor.diagnose.collect.saving import encode


def test_a_snapshot_gives_the_same_findings_elsewhere_and_holds_no_secret(env, index, tmp_path):
    env.install(index.add("agent", "1.0", requires=["absent @ https://me:s3cret@example.test/a.whl"]))
    rldoctor("snapshot", "--python", env.folder, "--output", "s.json", env={"API_TOKEN": "s3cret"})
    here = report("check", "--python", env.folder, status=1)
    env.folder.rename(tmp_path / "gone")
    assert report("check", "--snapshot", "s.json", status=1) == here
    assert "s3cret" not in (tmp_path / "s.json").read_text()


def test_a_snapshot_of_format_1_still_opens():
    document = report("check", "--snapshot", Path(__file__).with_name("format-1.json"), status=1)
    assert list(problems(document)) == ["driver-too-old"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"format": 2}', "format 2"),
        ('{"format": 1, "snapshot": {"interpreter": 3}}', "snapshot.interpreter"),
        ('{"form', "damaged"),
        ("[]", "not a snapshot"),
    ],
)
def test_a_bad_snapshot_is_one_line(tmp_path, text, said):
    (tmp_path / "s.json").write_text(text)
    done = rldoctor("check", "--snapshot", "s.json")
    assert (done.returncode, said in done.stderr, done.stderr.count("\n")) == (2, True, 1)


def test_diff_leads_with_what_matters_and_names_the_odd_one(tmp_path):
    def node(numpy, other, driver):
        packages = package("aardvark", other), package("numpy", numpy), package("viewer", numpy_abi=1)
        return encode(snapshot(*packages, builds=[build()], driver=card(version=driver)))

    for name, text in {
        "a": node("2.1.0", "2", "550.54"),
        "b": node("1.26.4", "1", "535.1"),
        "c": node("1.26.4", "1", "535.1"),
    }.items():
        (tmp_path / f"{name}.json").write_text(text)
    document = report("diff", tmp_path, status=1)
    assert [each["name"] for each in document["differences"]] == ["driver", "package numpy", "package aardvark"]
    assert document["groups"] == [{"members": ["b.json", "c.json"]}, {"members": ["a.json"]}]
    assert "only in a.json" in problems(document)["numpy-abi-mismatch"]["title"]


@linux_only
def test_a_ray_cluster_s_odd_and_dead_nodes_are_named():
    with ray_cluster({"MUJOCO_GL": "egl"}, {}) as (address, kill_node):
        kill_node()
        document = json.loads(rldoctor("check", "--ray", address, "--static", "--format=json", env=LOOPBACK).stdout)
    assert [len(group["members"]) for group in document["groups"]] == [1, 1]
    assert [each["name"] for each in document["differences"]] == ["$MUJOCO_GL"]
    assert "node-dead" in problems(document)


def test_nodes_that_ray_has_retired_are_not_called_dead():
    def node(address, alive, reason=0):
        return {"NodeManagerAddress": address, "Alive": alive, "DeathReason": reason}

    restarted, scaled_down, crashed = node("a", False, 2), node("b", False, 4), node("c", False, 2)
    assert in_service([restarted, node("a", True), scaled_down, crashed]) == [node("a", True), crashed]
