"""check, watch and the bench's verdict on the readings of ten real machines."""

import sys
from dataclasses import replace

import pytest
from support import linux_only
from support.driver.load import in_container, put
from support.driver.machines import MACHINES

from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.workflows.training.bench import gpu_verdict
from rldoctor.workflows.watch.advice import card_advice
from rldoctor.workflows.watch.attribution import attribute
from rldoctor.workflows.watch.states import classify

pytestmark = linux_only
every_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=list(MACHINES))
NOT_ON_THE_CARD = {999_999}
# The data-centre cards ran gpu-burn, and the others a video encoder, which takes under a tenth of the SMs.
UNDER_LOAD = {
    "linux-h100-590": ("busy", "gpu-proved"),
    "linux-h200-590": ("busy", "gpu-proved"),
    "linux-h100-mig-590": ("unknown", "gpu-unconfirmed"),
    "linux-h200-mig-590": ("unknown", "gpu-unconfirmed"),
    "linux-l40s-595": ("underused", "gpu-proved"),
    "linux-rtx-2080-595": ("underused", "gpu-proved"),
    "linux-rtx-2080-610": ("underused", "gpu-proved"),
    "linux-rtx-4080-595": ("underused", "gpu-proved"),
    "windows-rtx-2080-591": ("underused", "gpu-proved"),
    "windows-rtx-2080-610": ("underused", "gpu-proved"),
}


def judged(usage):
    """What watch says, what bench says if the framework claims the GPU, and the advice about the card."""
    return classify(usage, 0), gpu_verdict(usage, None, "torch")[0], [f.id for f in card_advice(usage.figures)]


@every_machine
def test_check_finds_the_card_and_no_fault(card, env, machine):
    put(card(**machine.settings), *machine.loaded())
    diagnosis = examine(str(env.python), Criteria(static=True))
    driver, wanted = diagnosis.snapshot.driver, machine.settings
    (gpu,) = driver.gpus
    assert [finding.id for finding in diagnosis.findings if finding.severity != "info"] == []
    assert (driver.version, driver.cuda_version) == (wanted["version"], wanted["cuda"])
    assert (gpu.name, gpu.sm, gpu.memory >> 20) == (wanted["gpu"], float(wanted["sm"]) * 10, wanted["memory_mib"])
    assert (gpu.mig, gpu.mig_instances) == (machine.has_mig, wanted.get("mig_instances", 0))


def test_check_finds_a_mig_card_that_has_no_instance(card, env):
    card(**MACHINES["linux-h100-mig-590"].settings | {"mig_instances": 0})
    findings = examine(str(env.python), Criteria(static=True, require_gpu=True)).findings
    assert findings[0].id == "mig-without-instance"


@every_machine
def test_a_run_is_judged_rightly(record, machine):
    idle, loaded = record(machine.idle(), machine.loaded(), **machine.settings)
    assert judged(attribute(idle, loaded, machine.pids())) == (*UNDER_LOAD[machine.name], [])
    assert judged(attribute([], loaded, machine.pids())) == (*UNDER_LOAD[machine.name], [])
    assert judged(attribute(loaded, loaded, NOT_ON_THE_CARD)) == ("unused", "failed", ["gpu-shared"])
    for baseline in idle:  # watch takes just one, which on the L40S may be its stray 100%
        assert judged(attribute([baseline], idle, NOT_ON_THE_CARD)) == ("unused", "failed", [])
    assert loaded[0].memory >> 20 == machine.loaded()[0].used_mib


@pytest.mark.parametrize("name", ["linux-h100-590", "linux-h200-590"])
def test_holding_memory_beside_a_busy_job_is_not_work(usage, name):
    machine = MACHINES[name]
    seen = usage(machine.idle(), machine.loaded(), machine.pids("memhog"), **machine.settings)
    assert judged(seen) == ("held-idle", "gpu-unconfirmed", ["gpu-shared"])


@pytest.mark.parametrize("name", ["windows-rtx-2080-591", "windows-rtx-2080-610"])
def test_a_windows_desktop_that_takes_more_memory_is_not_our_process(record, monkeypatch, name):
    machine = MACHINES[name]
    later = [replace(moment, used_mib=moment.used_mib + 300) for moment in machine.idle()]
    before, during = record(machine.idle(), later, **machine.settings)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert attribute(before, during, NOT_ON_THE_CARD).state == "absent"


@pytest.mark.parametrize("name", ["linux-h100-590", "linux-h200-590", "linux-l40s-595"])
def test_the_same_loads_in_a_container_that_gets_the_hosts_ids(record, name):
    machine = MACHINES[name]
    everything, one = machine.pids(), machine.pids()[:1]
    views = ([in_container(moment, inside) for moment in machine.loaded()] for inside in (everything, one))
    idle, alone, beside_others = record(machine.idle(), *views, **machine.settings)
    assert judged(attribute(idle, alone, everything)) == (*UNDER_LOAD[name], [])
    assert judged(attribute(idle, beside_others, one))[:2] == ("unknown", "gpu-unconfirmed")
