"""Running uv, with the index settings that the user has given pip."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.text.secrets import has_unescaped_password, without_secrets
from rldoctor.installers.pip_settings import pips_indexes
from rldoctor.installers.uv_errors import IndexUnavailableError, TimedOutError, error_from
from rldoctor.installers.uv_settings import anchored, projects_indexes
from rldoctor.model.torch_indexes import torch_index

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


@dataclass(frozen=True)
class Sources:
    """Where packages come from, besides the indexes that the user has set."""

    indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    torch_variant: str | None = None  # one of PyTorch's own indexes, such as cu126

    @property
    def all_indexes(self) -> list[str]:
        pytorchs = [torch_index(self.torch_variant)] if self.torch_variant else []
        return [*pytorchs, *self.indexes]

    def without(self, addresses: Collection[str]) -> "Sources":
        indexes = tuple(url for url in self.indexes if url not in addresses)
        find_links = tuple(url for url in self.find_links if url not in addresses)
        return Sources(indexes, find_links, self.torch_variant)


USERS_OWN = Sources()
own_wheels: list[str] = []  # folders of wheels that this process has built, which every later command may use


@cache
def executable() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        found = shutil.which("uv")
        if found:
            return found
        raise UsageError("uv is missing from rldoctor's own environment; reinstall rldoctor") from None


def run_uv(
    arguments: Sequence[str],
    *,
    prefix: str = "",
    sources: Sources = USERS_OWN,
    timeout: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run uv and give its standard output, or raise UvError.

    `prefix` is the environment whose pip.conf counts. `variables` outrank the user's. Addresses travel in
    variables, never in arguments, which other users can read.
    """
    env = {name: value for name, value in os.environ.items() if name not in _UNWANTED}
    env = {**pips_indexes(prefix, env), **projects_indexes(), **anchored(env), **(variables or {})}
    env["GIT_TERMINAL_PROMPT"] = "0"  # a repository that is private or gone would ask for a password
    if sources.all_indexes:
        env["UV_EXTRA_INDEX_URL"] = " ".join([*sources.all_indexes, env.get("UV_EXTRA_INDEX_URL", "")]).strip()
        env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    links = [*sources.find_links, *own_wheels]
    if links:
        env["UV_FIND_LINKS"] = _with_links(env.get("UV_FIND_LINKS", ""), links)
    _check_addresses(env)
    # Away from the working folder, whose project may override any requirement.
    command = [executable(), "--color=never", "--no-progress", *arguments]
    done = processes.run(command, timeout=timeout, env=env, cwd=os.path.abspath(os.sep))
    if done.status is None:
        raise TimedOutError(f"uv {done.ending}")
    if not done.ok:
        raise error_from(without_secrets(done.stderr.strip()) or f"uv {done.ending}")
    return done.stdout


def _with_links(users_own: str, links: Sequence[str]) -> str:
    """Add links to the user's value of UV_FIND_LINKS, with absolute paths written as URLs."""
    addresses = [users_own] if users_own else []
    for link in links:
        if os.path.isabs(link):
            addresses.append(Path(link).as_uri())
        elif link:
            addresses.append(link)
    return ",".join(addresses)


def _check_addresses(env: Mapping[str, str]) -> None:
    """Raise IndexUnavailableError if an address is malformed.

    uv would take part of an unescaped password for the host or the path, and print it or send it there.
    """
    for variable in _ADDRESSES:
        if has_unescaped_password(env.get(variable, "")):
            raise IndexUnavailableError(
                f"the address of an index ({variable}, or the same setting of pip's) is malformed; in a password, "
                "write / as %2F, # as %23, ? as %3F and a space as %20"
            )
