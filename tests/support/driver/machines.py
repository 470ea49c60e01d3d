"""Ten real machines, for the simulated driver to reproduce. machines.toml has their readings and their source."""

from dataclasses import dataclass
from pathlib import Path

from rldoctor.base.text.reading import parse_toml, read_text
from support.driver.load import NOT_SUPPORTED, Client, Moment

_FILE = Path(__file__).with_name("machines.toml")
_SAMPLES = 5  # of each process's share


@dataclass(frozen=True)
class Machine:
    name: str
    settings: dict  # for driver.build
    _idle: dict
    _load: dict

    @property
    def has_mig(self):
        return "mig_instances" in self.settings

    def pids(self, program=""):
        """The processes of the captured load: all of them, or those of one program."""
        return [each["pid"] for each in self._load["processes"] if each["kind"] == "C" and program in each["name"]]

    def idle(self):
        return self._moments(self._idle)

    def loaded(self):
        return self._moments(self._load)

    def _moments(self, phase):
        card = {key: value for key, value in phase.items() if key not in ("utilisation", "processes")}
        utilisations = phase.get("utilisation", [NOT_SUPPORTED])
        return [
            Moment(
                utilisations[sample % len(utilisations)],
                tuple(self._client(process, sample) for process in phase.get("processes", [])),
                share_status=NOT_SUPPORTED if self.has_mig else 0,
                **card,
            )
            for sample in range(_SAMPLES)
        ]

    def _client(self, process, sample):
        share = process["shares"][sample] if "shares" in process else None
        instance = 2 if self.has_mig else None  # both captures ran their whole load in one
        return Client(process["pid"], share, process["kind"], process.get("memory_mib"), mig_instance=instance)


def _machine(name, idle, load, **settings):
    return Machine(name, settings, idle, load)


MACHINES = {name: _machine(name, **table) for name, table in parse_toml(read_text(_FILE), _FILE).items()}
