"""What NVML says about one card at one moment."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class GpuProcess:
    """A process that NVML lists on a card."""

    pid: int
    memory: int | None  # Windows does not say
    mig_instance: int | None


@dataclass(frozen=True, slots=True)
class Reading:
    """A field is None where this card or driver does not answer."""

    time: float
    uuid: str | None
    name: str | None
    utilisation: int | None
    memory: int | None  # in use, as nvidia-smi shows it
    watts: float | None
    clock: int | None
    celsius: int | None
    throttle: int | None
    compute: list[GpuProcess] | None
    graphics: list[GpuProcess] | None
    shares: dict[int, int] | None  # each process's utilisation

    @classmethod
    def from_probe(cls, time: float, card: dict[str, Any]) -> "Reading":
        fields = dict(card)
        for kind in ("compute", "graphics"):
            if card[kind]:
                fields[kind] = [GpuProcess(**process) for process in card[kind]]
        return cls(time=time, **fields)

    @property
    def listed(self) -> dict[int, GpuProcess]:
        """Every process on the card, by its id."""
        processes = [*(self.graphics or ()), *(self.compute or ())]
        return {process.pid: process for process in processes}

    @property
    def jobs(self) -> list[GpuProcess]:
        """The processes that compute and draw nothing.

        Windows lists every program with a window as computing too, and so do some Linux compositors.
        """
        drawing = {process.pid for process in self.graphics or ()}
        return [process for process in self.compute or () if process.pid not in drawing]
