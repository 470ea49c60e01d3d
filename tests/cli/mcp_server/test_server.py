"""`rldoctor mcp` in a process of its own, driven by the SDK's client."""

import os
import shutil
import signal
import subprocess
import sys

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters
from support import RLDOCTOR, contents, eventually, linux_only, rldoctor

from rldoctor.cli.mcp_server.server import TOOLS, Permissions

READING = {"check", "explain", "recommend", "vet_files", "plan_fix"}
LOG = "ImportError: libGL.so.1: cannot open shared object file: No such file or directory\n"
pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def sick(env, index):
    index.add("core", "1.5", {"core.py": "OLD = 1\n"})
    return env.install(
        index.add("core", "2.0"), index.add("agent", "1.0", {"agent.py": "from core import OLD\n"}, ["core<2"])
    )


def connect(*flags, **options):
    server = StdioServerParameters(command=RLDOCTOR[0], args=[*RLDOCTOR[1:], "mcp", *flags], env=dict(os.environ))
    return Client(server, **options)


async def result_of(client, tool, progress=None, **arguments):
    """The client checks the result against the tool's own schema."""
    answer = await client.call_tool(tool, arguments, progress_callback=progress)
    assert not answer.is_error, answer.content
    return answer.structured_content


async def refusal_of(client, tool, **arguments):
    answer = await client.call_tool(tool, arguments)
    assert answer.is_error
    return answer.content[0].text


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_the_reading_tools_diagnose_and_change_nothing(sick, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/typer.py").write_text("raise SystemExit('a module of the project was imported')")
    (tmp_path / "project/--help").write_text(LOG)
    (tmp_path / "project/requirements.txt").write_text("numpy==2.1.2\nopencv-python-headless==4.7.0.72\n")
    before = contents(sick.folder)
    async with connect() as client:
        offered = (await client.list_tools()).tools
        assert {tool.name for tool in offered} == READING
        assert all(tool.annotations.read_only_hint and tool.output_schema for tool in offered)

        checked = await result_of(client, "check", python=str(sick.folder), folder="project")
        assert (checked["ok"], checked["python"]["executable"]) == (False, sick.python)
        assert "core" in checked["findings"][0]["packages"]

        planned = await result_of(client, "plan_fix", python=sick.python)
        assert [(step["name"], step["after"]) for step in planned["plan"]] == [("core", "1.5")]
        assert not planned["applied"]

        explained = await result_of(client, "explain", log="é" * 100_000 + "\n" + LOG)
        assert "libgl1" in str(explained["findings"][0]["fix"])
        from_file = await result_of(client, "explain", file="--help", folder="project")
        assert from_file["findings"][0]["id"] == explained["findings"][0]["id"]
        assert (await result_of(client, "explain", finding_id="gpu-shared"))["findings"][0]["id"] == "gpu-shared"

        vetted = await result_of(
            client, "vet_files", files=["requirements.txt"], folder="project", gpu="none", offline=True
        )
        assert "opencv" in vetted["findings"][0]["cause"]
    assert contents(sick.folder) == before


@pytest.mark.slow
async def test_a_client_of_the_older_protocol_gets_a_recommendation():
    async with connect(mode="legacy") as client:
        machine = {"gpu": "RTX 4090", "driver": "550.54.14", "python_version": "3.11", "platform": "linux"}
        chosen = await result_of(client, "recommend", packages=["torch"], **machine)
    assert chosen["packages"][0].startswith("torch==")
    assert "torch==" in chosen["command"]


async def test_a_plan_runs_no_build_script_though_the_command_line_would(env, index, tmp_path):
    source = tmp_path / "core-1.5"
    source.mkdir()
    (source / "pyproject.toml").write_text("[build-system]\nrequires = []\nbuild-backend = 'b'\nbackend-path = ['.']")
    (source / "b.py").write_text(f"open({str(tmp_path / 'built')!r}, 'w').close()")
    env.install(index.add("core", "2.0"), index.add("agent", "1.0", {"agent.py": "from core import OLD\n"}, ["core<2"]))
    shutil.make_archive(index.folder / "core/core-1.5", "gztar", tmp_path, source.name)
    async with connect() as client:
        assert (await result_of(client, "plan_fix", python=env.python))["plan"] == []
    assert not (tmp_path / "built").exists()
    rldoctor("fix", "--python", env.python)
    assert (tmp_path / "built").exists()


async def test_nothing_that_a_client_sends_gets_around_the_flags(sick, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\ntouch ran\n")
    script.chmod(0o755)
    before = contents(sick.folder)
    async with connect() as client:
        assert "--allow-changes" in await refusal_of(client, "apply_fix", python=sick.python)
        assert "--allow-run" in await refusal_of(client, "check_program", command=str(script))
        assert "no parameter command" in await refusal_of(client, "check", command=str(script))
        assert "named like Python" in await refusal_of(client, "check", python=str(script))
        assert "'--apply'" in await refusal_of(client, "plan_fix", python=sick.python, only=["--apply", "--yes"])
        await client.call_tool("recommend", {"packages": ["torch", "--output=ran"], "gpu": "none"})
        assert "null" in await refusal_of(client, "vet_files", files=["a\0b"])
        assert "not a folder" in await refusal_of(client, "check", folder="nowhere")
        assert "exactly one" in await refusal_of(client, "explain")
    assert not (tmp_path / "ran").exists()
    assert contents(sick.folder) == before


@pytest.mark.parametrize(
    ("allowed", "more"),
    [
        (
            Permissions(run=True),
            {"resolve_files", "check_program", "plan_program_fix", "plan_setup", "profile_process"},
        ),
        (Permissions(change=True), {"apply_fix", "undo_fix"}),
        (Permissions(run=True, change=True), set(TOOLS)),
    ],
)
def test_each_flag_adds_only_its_own_tools(allowed, more):
    assert {name for name, tool in TOOLS.items() if not allowed.missing_for(tool.needs)} == READING | more


async def test_a_repair_reports_its_progress_and_is_undone(sick):
    before, heard = contents(sick.folder), []

    async def hear(progress, total, message):
        heard.append((progress, message))

    async with connect("--allow-changes") as client:
        repaired = await result_of(client, "apply_fix", hear, python=sick.python)
        assert (repaired["ok"], repaired["applied"]) == (True, True)
        assert sick.runs("import agent")
        assert (await result_of(client, "undo_fix", python=sick.python))["undone"]
    assert contents(sick.folder) == before
    assert sorted(progress for progress, _ in heard) == list(range(1, len(heard) + 1))
    assert any(not message.startswith(("running", "still")) for _, message in heard)


@linux_only
async def test_cancelling_a_call_ends_all_that_it_started(env, tmp_path):
    (env.site / "hang.pth").write_text(
        "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)\n"
    )
    said = tmp_path / "pid"
    async with connect() as client:
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "check", {"python": env.python})
            await anyio.to_thread.run_sync(eventually, lambda: said.exists() and said.read_text().endswith("\n"))
            probe = psutil.Process(int(said.read_text()))
            started = [probe.pid, probe.ppid()]
            calls.cancel_scope.cancel()
        # Sooner than the 20 s after which the check would give up by itself.
        await anyio.to_thread.run_sync(eventually, lambda: not any(map(is_running, started)), 15)
        assert (await client.list_tools()).tools


@linux_only
def test_a_signal_ends_the_server_while_its_input_is_still_open():
    with subprocess.Popen([*RLDOCTOR, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        server.stdout.readline()
        server.terminate()
        assert server.wait(120) == 128 + signal.SIGTERM


def test_without_the_sdk_the_error_names_the_extra():
    code = "import sys; sys.modules['mcp'] = None; from rldoctor.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "mcp"], capture_output=True, text=True, input="")
    assert done.returncode == 2
    assert ".[mcp]" in done.stderr
