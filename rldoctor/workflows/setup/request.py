"""What `setup` was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """The command's flags, under the same names."""

    folder: Path = Path()
    prefix: Path | None = None
    run: str | None = None
    run_for: str = "60s"
    budget: str = "10m"
    gpu: str | None = None
    driver: str | None = None
    lock: Path | None = None
    dockerfile: Path | None = None
    plan_only: bool = False
    with_: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    python_version: str | None = None
    as_of: str | None = None

    def as_command(self) -> tuple[str, ...]:
        words = ["rldoctor", "setup"]
        if self.folder != Path():
            words.append(str(self.folder))
        for name in ("prefix", "run", "run_for", "gpu", "driver", "lock", "dockerfile", "python_version", "as_of"):
            value = getattr(self, name)
            default = getattr(Request, name)
            if value != default:
                words += [f"--{name.replace('_', '-')}", str(value)]
        for requirement in self.with_:
            words += ["--with", requirement]
        for name in self.without:
            words += ["--without", name]
        return tuple(words)
