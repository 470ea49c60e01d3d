"""What the user decides about a set-up, and what the plan tells them beforehand."""

import subprocess

import pytest
from support import problems, report, rldoctor
from support.drift import publish

from rldoctor import api
from rldoctor.installers.uv import run_uv

pytestmark = pytest.mark.uv_messages
RUN = ("--yes", "--run", "python train.py")


def test_with_outranks_the_project_and_without_leaves_out(clone, index):
    publish(index, "viewer", "1.0", day="2020-01-01")
    paper = clone(needs=["agent", "core==1.3", "viewer"])
    packages = report("setup", paper, *RUN, "--with", "core==1.1", "--without", "viewer", status=0)["packages"]
    assert (packages["core"], "viewer" in packages) == ("1.1", False)


def test_as_of_replaces_the_projects_day(clone):
    result = api.setup(clone(), run="python train.py", as_of="2021-03-01").as_dict()
    assert (result["date"], result["packages"]["core"]) == ("2021-03-01", "1.1")


@pytest.mark.parametrize("flags", [("--as-of", "soon"), ("--python-version", "three"), ("--with", "a b c")])
def test_bad_steering_is_refused_before_anything_is_made(clone, flags):
    paper = clone()
    done = rldoctor("setup", paper, "--yes", *flags)
    assert (done.returncode, flags[0] in done.stderr, list(paper.glob(".venv*"))) == (2, True, [])


def test_the_search_never_moves_what_the_user_chose(clone):
    document = report("setup", clone("2025-01-01"), *RUN, "--with", "core==2.1", status=1)
    assert (document["ready"], document["packages"]["core"]) == (False, "2.1")


def test_a_second_setup_keeps_what_was_mended_by_hand(clone, index):
    publish(index, "private-kit", "1.0", day="2020-01-01")
    paper = clone(train="import importlib.util\nassert importlib.util.find_spec('private' + '_kit')\n")
    assert not report("setup", paper, *RUN, "--budget", "20s", status=1)["ready"]
    (unfinished,) = paper.absolute().glob(".venv*unfinished")
    run_uv(["pip", "install", f"--python={unfinished / '.venv/bin/python'}", "private-kit"])
    assert report("setup", paper, *RUN, status=0)["ready"]
    assert subprocess.run([paper / ".venv/bin/python", "-c", "import private_kit"]).returncode == 0


def test_the_plan_shows_what_the_card_forces_and_builds_nothing(clone, index):
    for version, day in (("2.5.1", "2021-01-01"), ("2.8.0", "2025-08-01")):
        publish(index, "torch", version, day=day)
    paper = clone(needs=["torch==2.5.1"], train="import torch\n")

    def departures(card):
        document = report("setup", paper, "--plan", "--gpu", card, "--driver", "570.86")
        return [each["title"] for each in document["findings"] if each["id"] == "setup-departure"]

    assert departures("Tesla T4") == []
    assert "torch 2.8.0" in departures("RTX 5090")[0]
    assert list(paper.glob(".venv*")) == []


def test_an_index_that_refuses_stops_it_and_costs_no_pin(clone, index):
    paper = clone(needs=["agent", "core==1.2"])
    index.refuses = lambda path: True
    done = rldoctor("setup", paper, *RUN)
    assert done.returncode != 0
    assert "index" in done.stdout + done.stderr
    assert "setup-departure" not in done.stdout
    assert "setup-left-out" not in done.stdout


def test_dead_pins_are_left_out_together(clone, index):
    dead = [f"tool{number}" for number in range(20)]
    for name in dead:
        publish(index, name, "1.0", day="2020-01-01")
    document = report("setup", clone(needs=["agent", *(f"{name}==0.0.99" for name in dead)]), *RUN, status=0)
    assert set(dead).isdisjoint(document["packages"])
    assert "tool0" in str(problems(document) or document["findings"])
