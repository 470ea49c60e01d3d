"""One tool call is one run of the command line, in a child. A crash or a hang there never takes the server with it."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TypeVar

import anyio
import psutil
from anyio.abc import Process
from anyio.streams.text import TextReceiveStream
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from rldoctor.base.system.own_children import RLDOCTOR, descendants, kill_each
from rldoctor.base.system.processes import Finished
from rldoctor.base.text.secrets import without_secrets
from rldoctor.cli.mcp_server.results import Report

Options = Mapping[str, str | bool | Sequence[str] | None]  # by the name of the flag, without its dashes
Result = TypeVar("Result", bound=Report)
Tell = Callable[[str], Awaitable[None]]
_HEARTBEAT_SECONDS = 10  # clients give up on a call that is silent for long
_SECONDS_TO_STOP, _SECONDS_TO_ROLL_BACK = 10, 300
_LINES_OF_AN_ERROR = 20
_NO_BUILDS = "[tool.uv.workspace]\n[tool.uv.pip]\nno-build = true\n"


@dataclass(frozen=True)
class Call:
    command: str
    options: Options
    _: KW_ONLY
    arguments: Sequence[str] = ()
    folder: str | None = None
    stdin: str = ""
    changes_things: bool = False
    may_build: bool = False  # a package that has no wheel, which runs its own script

    def words(self) -> list[str]:
        """Each value is joined to its flag, and arguments follow `--`, so no text of a client's becomes an option."""
        words = [self.command, "--format=json"]
        for flag, value in self.options.items():
            if isinstance(value, bool):
                words += [f"--{flag}"] if value else []
            elif value is not None:
                words += [f"--{flag}={each}" for each in ([value] if isinstance(value, str) else value)]
        return [*words, "--", *self.arguments] if self.arguments else words


async def run(call: Call, result: type[Result], context: Context) -> Result:
    """An error finding is a result. Only wrong usage and a fault of rldoctor's own are errors of the tool."""
    count = itertools.count(1)

    async def tell(message: str) -> None:
        await context.report_progress(next(count), message=without_secrets(message))

    await tell(f"running rldoctor {call.command}")
    with _build_settings(call.may_build) as variables:
        done = await _run_to_the_end(call, variables, tell)
    if done.status not in (0, 1) or not done.stdout.strip():
        raise ToolError(without_secrets(done.stderr) or f"rldoctor {done.ending}")
    return result.model_validate({**json.loads(done.stdout), "ok": done.ok})


@contextlib.contextmanager
def _build_settings(may_build: bool) -> Iterator[dict[str, str]]:
    """No variable forbids `uv pip` to build. A project's settings do, and they leave the user's own in force."""
    if may_build:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="rldoctor-mcp-") as folder:
        Path(folder, "pyproject.toml").write_text(_NO_BUILDS, encoding="utf-8")
        yield {"UV_PROJECT": folder}


async def _run_to_the_end(call: Call, variables: Mapping[str, str], tell: Tell) -> Finished:
    process = await _start(call, variables)
    stdout, said = bytearray(), deque[str](maxlen=_LINES_OF_AN_ERROR)
    try:
        async with anyio.create_task_group() as background:
            background.start_soon(_beat, tell)
            async with anyio.create_task_group() as streams:
                streams.start_soon(_feed, process, call.stdin)
                streams.start_soon(_collect, process, stdout)
                streams.start_soon(_relay, process, said, tell)
            await process.wait()
            background.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await _stop(process, _SECONDS_TO_ROLL_BACK if call.changes_things else _SECONDS_TO_STOP)
    return Finished(process.returncode, stdout.decode(errors="replace"), "\n".join(said))


async def _start(call: Call, variables: Mapping[str, str]) -> Process:
    folder = os.path.expanduser(call.folder or ".")
    if not os.path.isdir(folder):
        raise ToolError(f"{folder!r} is not a folder")
    env = {**os.environ, **variables, "NO_COLOR": "1"}
    try:
        return await anyio.open_process(
            [*RLDOCTOR, *call.words()], cwd=folder, env=env, start_new_session=sys.platform != "win32"
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise ToolError(f"cannot run rldoctor with these arguments: {error}") from error


async def _beat(tell: Tell) -> None:
    for seconds in itertools.count(_HEARTBEAT_SECONDS, _HEARTBEAT_SECONDS):
        await anyio.sleep(_HEARTBEAT_SECONDS)
        await tell(f"still working after {seconds} s")


async def _feed(process: Process, text: str) -> None:
    assert process.stdin
    with contextlib.suppress(anyio.BrokenResourceError, OSError):  # it may refuse before it has read everything
        await process.stdin.send(text.encode(errors="replace"))
        await process.stdin.aclose()


async def _collect(process: Process, stdout: bytearray) -> None:
    assert process.stdout
    async for chunk in process.stdout:
        stdout += chunk


async def _relay(process: Process, said: deque[str], tell: Tell) -> None:
    assert process.stderr
    unfinished = ""
    async for text in TextReceiveStream(process.stderr, errors="replace"):
        *lines, unfinished = (unfinished + text).split("\n")
        for line in filter(str.strip, lines):
            said.append(line.rstrip().removeprefix("rldoctor: "))
            await tell(said[-1])


async def _stop(process: Process, patience: float) -> None:
    """On SIGTERM, rldoctor ends its children and rolls back a repair that is under way."""
    if process.returncode is None:
        started = descendants(process.pid)
        with contextlib.suppress(ProcessLookupError), anyio.move_on_after(patience):
            process.terminate()
            await process.wait()
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        kill_each(started)
    await process.aclose()


def stop_every_call() -> None:
    """Ask each child to stop, and wait until it has."""
    children = psutil.Process().children()
    for child in children:
        with contextlib.suppress(psutil.Error):
            child.terminate()
    psutil.wait_procs(children, _SECONDS_TO_ROLL_BACK)
