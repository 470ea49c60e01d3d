import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, linux_only, report, rldoctor
from support.environments import Environment

from rldoctor.installers.uv import run_uv


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("check", "--python", "absent"), "does not exist"),
        (("check", "--python", "."), "no Python"),
        (("check", "--python", __file__), "does not start"),
        (("check", "--ignore", "driver-too-olde"), "did you mean driver-too-old"),
        (("check", "--offline", "--file", "absent.txt"), "absent.txt"),
        (("check", "--gpu", "Voodoo 3"), "sm_86"),
        (("check", "--ray", "127.0.0.1:1", "--gpu", "T4"), "own card"),
        (("check", "--run", "python 'train.py"), "cannot be split"),
        (("bench", "--agent", "ppo"), "dqn, c51"),
        (("bench", "--steps", "0"), "--steps"),
        (("train", "--time-limit", "soon"), "11h30m"),
        (("train", "--require-gpu", "--device", "cpu"), "contradict"),
        (("play", "."), "no checkpoint"),
        (("watch", "--", "no-such-program"), "cannot run"),
        (("explain", "absent.log"), "absent.log"),
        (("diff", "."), "two snapshots"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(arguments, said):
    done = rldoctor(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n"), said in done.stderr) == (2, "", 1, True), done.stderr


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "cp949", "ascii"])
def test_any_console_can_show_a_report(env, encoding):
    done = subprocess.run(
        [sys.executable, "-m", "rldoctor", "check", "--python", env.python, "--require-gpu"],
        capture_output=True,
        check=False,
        env={"PYTHONIOENCODING": encoding, "CUDA_VISIBLE_DEVICES": "", "SYSTEMROOT": r"C:\Windows"},
    )
    assert (done.returncode, b"+ Installed files" in done.stdout) == (1, True)


def test_fail_on_warning(env):
    (env.site / "~left").mkdir()
    assert [
        rldoctor("check", "--python", env.python, *flags).returncode for flags in ((), ("--fail-on", "warning"))
    ] == [0, 1]


def test_fail_on_unknown_refuses_what_was_not_judged(tmp_path):
    file = tmp_path / "requirements.txt"
    file.write_text("a-package-outside-the-tables")
    statuses = [
        rldoctor("check", file, "--offline", "--fail-on", severity).returncode for severity in ("warning", "unknown")
    ]
    assert statuses == [0, 1]


def test_help_loads_nothing_heavy_and_fits_80_columns():
    done = rldoctor("check", "--help", env={"PYTHONPROFILEIMPORTTIME": "1", "COLUMNS": "80"})
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert not re.search(r"\| +(rich|numpy|psutil|packaging|rldoctor\.(rules|collect))$", done.stderr, re.MULTILINE)


def test_help_names_arguments_plainly():
    text = rldoctor("matrix", "run", "--help").stdout
    assert "run [OPTIONS] FILE [-- CMD]\n" in text
    assert "<" not in text


def test_the_shell_completes():
    done = rldoctor(
        env={"_RLDOCTOR_COMPLETE": "complete_bash", "COMP_WORDS": "rldoctor check --stat", "COMP_CWORD": "2"}
    )
    assert done.stdout.split() == ["--static"]


def test_the_readmes_commands_run(env, tmp_path):
    """All but those that take minutes: CI is itself the test command, and other tests run those."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    lines = re.findall(r"^rldoctor ([^#\n]+)", "".join(blocks), re.MULTILINE)
    for name, text in {"requirements.txt": "torch==2.6.0", "error.log": "all is well", "train.py": ""}.items():
        (tmp_path / name).write_text(text)
    assert len(lines) > 6
    for words in map(shlex.split, lines):
        slow = words[0] in ("bench", "train", "play", "setup")
        done = rldoctor(*words, *(["--help"] if slow else []), env={"VIRTUAL_ENV": str(env.folder)})
        assert done.returncode == 0, (words, done.stderr)


@linux_only
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_outside_the_checkout_it_checks_repairs_itself_and_benches(tmp_path, source):
    copy = tmp_path / "copy"
    subprocess.run(
        f"mkdir copy && git -C '{ROOT}' ls-files -co --exclude-standard | tar -C '{ROOT}' -cT - | tar -xC copy",
        shell=True,
        check=True,
    )
    if source == "git":
        subprocess.run(
            "git init -q && git add -A && git -c user.name=t -c user.email=t@t.test commit -qm all",
            shell=True,
            check=True,
            cwd=copy,
        )
    else:
        run_uv(["build", "--quiet", str(copy)])
    lowest = ["--resolution=lowest-direct"] * (source == "git")
    home = Environment(tmp_path / "home").install(
        f"git+{copy.as_uri()}" if lowest else next(copy.glob("dist/*.whl")), deps=True
    )
    floors = re.findall(
        r'^    "([\w-]+>=[\d.]+)",$',
        (ROOT / "pyproject.toml").read_text().partition("[project.optional")[0],
        re.MULTILINE,
    )
    home.install(*floors, "--upgrade", *lowest, deps=True)
    assert not {"trainer", "matrices"} & {path.name for path in home.site.iterdir()}

    def run(*arguments):
        return subprocess.run(
            [home.folder / "bin/rldoctor", *map(str, arguments)], capture_output=True, text=True, check=False
        )

    (home.site / "rich/syntax.py").unlink()
    assert "damaged-files" in run("check", "--python", home.folder, "--format=json").stdout
    assert run("fix", "--python", home.folder, "--apply", "--yes").returncode == 0
    assert home.runs("import rich.syntax")
    assert "cpu-only" in run("bench", "--backend=jax", "--device=cpu", "--steps=8", "--python", sys.executable).stdout


def test_the_example_notebook_runs_in_a_real_kernel(monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/colab.ipynb", 4)
    notebook.cells = [cell for cell in notebook.cells if "colab-only" not in cell.metadata.get("tags", [])]
    notebook.cells.append(
        nbformat.v4.new_code_cell("import numpy; numpy.__version__ = '0.1'; rldoctor.check(static=True)")
    )
    monkeypatch.setenv("COLAB_RELEASE_TAG", "release")
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    NotebookClient(notebook, timeout=600, extra_arguments=["--HistoryManager.hist_file=:memory:"]).execute()
    pages = [
        out["data"]["text/html"]
        for cell in notebook.cells
        for out in cell.get("outputs", [])
        if out["output_type"] == "execute_result"
    ]
    assert "gpu-not-passed-in" in pages[0]
    assert "Verdict: cpu-only" in pages[2]
    assert "restart-needed" in pages[-1]
    assert report("play", "runs/cartpole", "--no-render", "--backend=jax", status=0)["steps"] == 2000
