"""Whose load it is, through real pynvml against a simulated card."""

from dataclasses import replace

import pytest
from support import linux_only
from support.driver.load import GPU_IS_LOST, NO_PERMISSION, NOT_SUPPORTED, Client, Moment, in_container

from rldoctor.workflows.training.bench import gpu_verdict
from rldoctor.workflows.watch.advice import card_advice
from rldoctor.workflows.watch.attribution import Usage, attribute, best_usage
from rldoctor.workflows.watch.states import classify

pytestmark = linux_only
US, THEM = 1000, 2000
EMPTY = Moment()


def busy(utilisation, *clients, **more):
    return Moment(utilisation, clients, **more)


def unsampled(utilisation, *pids):
    return Moment(utilisation, tuple(map(Client, pids)), share_status=NOT_SUPPORTED)


def refusing(error):
    return Moment(error, list_status=error, share_status=error)


@pytest.mark.parametrize(
    ("before", "during", "verdict"),
    [
        pytest.param(EMPTY, busy(80, Client(US, 80)), "gpu-proved", id="busy with us"),
        pytest.param(unsampled(0), unsampled(80, US), "gpu-proved", id="busy with us alone, and no shares"),
        pytest.param(unsampled(100), unsampled(80, US), "gpu-proved", id="a vacant card read 100% before"),
        pytest.param(busy(50, Client(THEM, 50)), busy(90, Client(THEM, 50), Client(US, 40)), "gpu-proved", id="both"),
        pytest.param(EMPTY, EMPTY, "failed", id="idle"),
        pytest.param(busy(90, Client(THEM, 90)), busy(90, Client(THEM, 90)), "failed", id="busy with a neighbour"),
        pytest.param(busy(0, Client(THEM)), busy(90, Client(THEM, 90), Client(US)), "gpu-unconfirmed", id="it wakes"),
        pytest.param(unsampled(0, THEM), unsampled(90, THEM, US), "gpu-unconfirmed", id="shared, and no shares"),
        pytest.param(EMPTY, busy(80, Client(THEM, 80)), "gpu-unconfirmed", id="the host's process ids"),
        pytest.param(EMPTY, busy(60, Client(US, 0), Client(THEM, 60)), "gpu-unconfirmed", id="a neighbour arrives"),
        pytest.param(EMPTY, busy(60, Client(US, kind="hidden")), "gpu-unconfirmed", id="empty lists"),
        pytest.param(refusing(NOT_SUPPORTED), refusing(NOT_SUPPORTED), "gpu-unconfirmed", id="unsupported"),
        pytest.param(EMPTY, refusing(GPU_IS_LOST), "gpu-unconfirmed", id="NVML fails mid-run"),
        pytest.param(EMPTY, busy(NOT_SUPPORTED, used_mib=NO_PERMISSION), "gpu-unconfirmed", id="MIG in a container"),
    ],
)
def test_the_verdict(usage, before, during, verdict):
    assert gpu_verdict(usage([before], [during], {US}), None, "torch")[0] == verdict


@pytest.mark.parametrize(
    ("before", "during", "state"),
    [
        pytest.param(EMPTY, busy(90, Client(US, 90)), "busy", id="alone and working"),
        pytest.param(EMPTY, busy(0, Client(US)), "held-idle", id="alone and idle"),
        pytest.param(busy(90, Client(THEM, 90)), busy(90, Client(THEM, 90), Client(US)), "held-idle", id="it works"),
        pytest.param(busy(0, Client(THEM)), busy(90, Client(THEM, 90), Client(US)), "unknown", id="it wakes"),
        pytest.param(EMPTY, busy(90, Client(THEM, 90), Client(US)), "unknown", id="it arrives"),
        pytest.param(
            busy(0, Client(THEM)), busy(90, Client(THEM), Client(US, 90)), "unknown", id="it might have woken"
        ),
    ],
)
def test_a_container_whose_shares_have_the_hosts_ids_beside_another_container(usage, before, during, state):
    seen = usage([in_container(before, {US})], [in_container(during, {US})], {US}, version="550.54.14")
    assert classify(seen, 0) == state


def test_two_jobs_in_such_a_container_cannot_be_told_apart(usage):
    during = in_container(busy(90, Client(THEM, 90), Client(US)), {US, THEM})
    assert usage([EMPTY], [during], {US}).state == "unknown"


def test_a_job_in_such_a_container_needs_no_baseline(record):
    (during,) = record([in_container(busy(90, Client(US, 90)), {US})])
    seen = attribute([], during, {US})
    assert (seen.state, seen.utilisation, list(card_advice(seen.figures))) == ("ours", 90, [])


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        pytest.param(Client(THEM), True, id="an idle job"),
        pytest.param(Client(THEM, 3, "C+G"), False, id="a desktop"),
        pytest.param(Client(THEM, 45, "C+G"), True, id="a game"),
        pytest.param(Client(THEM, mig_instance=3), False, id="a job in another MIG instance"),
    ],
)
def test_who_counts_as_sharing_the_card(usage, other, shared):
    us = replace(Client(US, 50), mig_instance=other.mig_instance and 2)
    findings = card_advice(usage([busy(0, other)], [busy(95, us, other)], {US}).figures)
    assert [finding.id for finding in findings] == ["gpu-shared"] * shared


def test_the_load_of_another_card_is_not_ours(record):
    (readings,) = record([busy(80, Client(US, 80))])
    assert best_usage(readings, 0, 0, {US}, "GPU-another").state == "unknown"


def test_a_light_load_beside_a_full_core_is_starvation():
    assert [classify(Usage("ours", "", 4), core) for core in (0.98, 0.2)] == ["cpu-starved", "underused"]
