"""Running uv, with the index settings that the user has given pip."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cache

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.text.secrets import has_unescaped_password, without_secrets
from rldoctor.installers.interface import InstallerError
from rldoctor.installers.pip_settings import pips_indexes
from rldoctor.installers.uv_settings import anchored, projects_indexes

# They would redirect or reshape commands whose target and form are ours to set.
_UNWANTED = (
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "UV_REQUIRE_HASHES",
    "UV_COMPILE_BYTECODE",
    "UV_TORCH_BACKEND",
    "UV_OVERRIDE",
    "PYTHONPATH",
)
_ADDRESSES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


class UvError(InstallerError):
    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out

    @property
    def unsatisfiable(self) -> bool:
        """As opposed to a fault of the network or the disk."""
        return "No solution found" in str(self)

    @property
    def words(self) -> set[str]:
        """Every word that could be the name of a package that it complains of."""
        return set(re.findall(r"[a-z0-9][a-z0-9-]*", str(self)))

    @property
    def reason(self) -> str:
        """In one line, without uv's progress or its warnings, which name our temporary files."""
        said = re.sub(r"(?m)^(warning:| *Updat(ing|ed)) .*", "", str(self)).strip() or str(self)
        return " ".join(said.translate(dict.fromkeys(map(ord, "×╰─▶├│"))).split())[:600]  # noqa: RUF001


@cache
def executable() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise UsageError("uv is missing from rldoctor's own environment; reinstall rldoctor") from None


def run_uv(
    arguments: Sequence[str],
    *,
    prefix: str = "",
    index: str | None = None,
    timeout: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run uv and give its standard output, or raise UvError.

    `prefix` is the environment whose pip.conf counts, and `index` is one more index to use. `variables` outrank the
    user's. Indexes travel in variables, never in arguments, which other users can read.
    """
    env = {name: value for name, value in os.environ.items() if name not in _UNWANTED}
    env = {**pips_indexes(prefix, env), **projects_indexes(), **anchored(env), **(variables or {})}
    if index:
        env["UV_EXTRA_INDEX_URL"] = f"{index} {env.get('UV_EXTRA_INDEX_URL', '')}".strip()
        env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    _check_addresses(env)
    # Away from the working folder, whose project may override any requirement.
    command = [executable(), "--color=never", "--no-progress", *arguments]
    done = processes.run(command, timeout=timeout, env=env, cwd=os.path.abspath(os.sep))
    if done.status is None:
        raise UvError(f"uv {done.ending}", timed_out=True)
    if not done.ok:
        raise UvError(without_secrets(done.stderr.strip()) or f"uv {done.ending}")
    return done.stdout


def compiled_pins(output: str) -> dict[str, str]:
    """The version of each package in what `uv pip compile` printed. It is empty for one that comes from a URL."""
    return dict(re.findall(r"^([a-z0-9-]+)(?:==(\S+)| @ )", output, re.MULTILINE))


def _check_addresses(env: Mapping[str, str]) -> None:
    """uv would take part of an unescaped password for the host or the path, and print it or send it there."""
    for variable in _ADDRESSES:
        if has_unescaped_password(env.get(variable, "")):
            raise UvError(
                f"the address of an index ({variable}, or the same setting of pip's) is malformed; in a password, "
                "write / as %2F, # as %23, ? as %3F and a space as %20"
            )
