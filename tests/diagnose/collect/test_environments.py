"""`check` on real environments."""

import ast
import glob
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, compile_library, contents, linux_only, problems, report, rldoctor

from rldoctor.diagnose.collect.live import examine_live
from rldoctor.diagnose.collect.snapshot import take_snapshot

EXTENSION = "int PyInit_{}(void) {{ return 0; }}"


def check(target, *flags, **options):
    return problems(report("check", "--python", target.folder, *flags, **options))


def test_an_empty_environment_is_healthy_and_untouched(env):
    before = contents(env.folder)
    done = rldoctor("check", "--python", env.python)
    *_, verdict, next_step = done.stdout.splitlines()
    assert (done.returncode, verdict, contents(env.folder)) == (0, "No problems found.", before)
    assert "rldoctor fix --run" in next_step


@linux_only
def test_every_missing_library_is_named_in_one_run(env, index, tmp_path):
    gone = [compile_library(tmp_path / "gone" / name) for name in ("libfirst-missing.so.6", "libsecond-missing.so.1")]
    inner = compile_library(tmp_path / "libinner.so", "", gone[1])
    module = compile_library(
        tmp_path / "viewer.abi3.so", EXTENSION.format("viewer"), gone[0], inner, "-Wl,-rpath,$ORIGIN/viewer.libs"
    )
    env.install(index.add("viewer", "1.0", {"viewer.abi3.so": module, "viewer.libs/libinner.so": inner}))
    (finding,) = check(env).values()
    assert "libfirst-missing.so.6 and libsecond-missing.so.1" in finding["cause"]
    assert check(env, "--static", env={"LD_LIBRARY_PATH": str(tmp_path / "gone")}) == {}


@linux_only
def test_an_optional_plugin_with_a_missing_library_is_no_alarm(env, index, tmp_path):
    plugin = compile_library(tmp_path / "a.so", "", compile_library(tmp_path / "gone" / "libtbb-missing.so"))
    core = compile_library(tmp_path / "b.so")
    env.install(
        index.add("fast", "1.0", {"fast/__init__.py": "", "fast/tbb.abi3.so": plugin, "fast/core.abi3.so": core})
    )
    assert check(env) == check(env, "--static") == {}


@linux_only
def test_an_older_copy_on_the_library_path_is_named(env, index, tmp_path):
    new = compile_library(tmp_path / "new" / "libcore.so.1", "int old_call(void) {} int new_call(void) {}")
    compile_library(tmp_path / "old" / "libcore.so.1", "int old_call(void) {}")
    module = compile_library(
        tmp_path / "m.so",
        "int new_call(void); int f(void) { return new_call(); }",
        new,
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN/core",
    )
    env.install(
        index.add("core", "1.0", {"core/libcore.so.1": new}), index.add("user", "1.0", {"user.abi3.so": module})
    )
    assert check(env, "--static") == {}
    assert (
        "new_call"
        in check(env, "--static", env={"LD_LIBRARY_PATH": str(tmp_path / "old")})["library-shadowed"]["cause"]
    )


def test_the_files_on_disk_decide_who_overwrote_whom(env, index):
    builds = [
        index.add(name, "1.0", {"engine/__init__.py": "", "engine/core.py": f"BUILD = {name[-1]!r}\n"})
        for name in ("engine-a", "engine-b")
    ]
    env.install(*builds, index.add("agent", "1.0", requires=["engine-b"]))
    cause = check(env)["overlapping-distributions"]["cause"]
    assert cause.startswith("engine-b 1.0 overwrote files of engine-a 1.0")
    assert "agent pulled engine-b in" in cause


def test_namespace_stubs_and_stray_tests_are_not_overlaps(env, index):
    env.install(
        *(
            index.add(n, "1.0", {"space/__init__.py": f"# {n}\n", f"space/{n}.py": "", "tests/test_it.py": n})
            for n in ("one", "other")
        )
    )
    (env.site / "tests/test_it.py").unlink()
    assert check(env) == {}


def test_a_file_that_shadows_a_package_is_never_run(env, index, tmp_path):
    env.install(index.add("gymnasium", "1.0.0"))
    (tmp_path / "elsewhere").mkdir()
    for folder in (tmp_path, tmp_path / "elsewhere"):
        (folder / "gymnasium.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        assert (
            str(folder / "gymnasium.py")
            in check(env, env={"PYTHONPATH": str(tmp_path / "elsewhere")})["module-shadowed"]["cause"]
        )
        (folder / "gymnasium.py").unlink()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "outcome"),
    [("import os; os.abort()", "crashed"), ("import time; time.sleep(600)", "hung"), ("raise SystemExit(3)", "raised")],
)
def test_a_library_that_misbehaves_does_not_stop_the_others(env, index, source, outcome):
    env.install(
        index.add(
            "pygame", "2.0", {"pygame/__init__.py": f"import sys; print('last words', file=sys.stderr); {source}"}
        ),
        index.add("pettingzoo", "1.0"),
    )
    snapshot = take_snapshot(env.python, live=False)
    examine_live(snapshot, timeout=4)
    first, second = snapshot.probes
    assert (first.outcome, "last words" in first.output, second.outcome) == (outcome, True, "ok")


@linux_only
def test_a_wrecked_environment_gives_findings_and_no_crash(env, index):
    names = ("no-metadata", "bad-record", "bad-binary", "looped")
    env.install(
        *(
            index.add(
                n,
                "1.0",
                {
                    f"{n.replace('-', '_')}/__init__.py": "x = 1\n",
                    f"{n.replace('-', '_')}/x.abi3.so": "\x7fELF junk",
                    f"{n.replace('-', '_')}/y.py": "",
                },
            )
            for n in names
        )
    )
    (env.site / "no_metadata-1.0.dist-info/METADATA").write_bytes(b"\xff\0Name: \x1b[31m[bold]\n")
    (env.site / "bad_record-1.0.dist-info/RECORD").write_bytes(b'\0\xff,"\n,,,,x\n' * 3)
    (env.site / "looped/__init__.py").unlink()
    (env.site / "looped/__init__.py").symlink_to("__init__.py")
    (env.site / "sitecustomize.py").write_text("print('hello', end='')")
    (env.site / "\x1b[2J[red]-1.dist-info").mkdir()
    assert {"unreadable-metadata", "damaged-files", "wrong-architecture"} <= set(check(env, "--static"))
    assert "damaged-files" in check(env)
    text = rldoctor("check", "--python", env.python).stdout
    assert "\x1b" not in text
    assert "[red]" in text


@pytest.mark.parametrize("version", ["2.7", "3.6", "3.13"])
def test_other_pythons_are_examined(version):
    found = glob.glob(
        os.path.join(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), f"versions/{version}.*/bin/python")
    )
    if not found:
        pytest.skip(f"pyenv has no Python {version}")
    document = report("check", "--python", found[0], "--static")
    assert document["python"]["version"].startswith(version)
    assert ("python-too-old" in problems(document)) == (version == "2.7")


def test_findings_can_be_ignored_by_flag_or_by_project(env, index, tmp_path):
    env.install(index.add("agent", "1.0", requires=["absent"]))
    assert list(check(env)) == ["requirement-missing"]
    assert check(env, "--ignore", "requirement-missing") == check(env, "--select", "no-gpu,damaged-files") == {}
    (tmp_path / "pyproject.toml").write_text('[tool.rldoctor]\nignore = ["requirement-missing"]\n')
    assert check(env) == {}


def test_what_runs_in_the_target_parses_on_python_3_5():
    for path in [*(ROOT / "rldoctor/base/probes").glob("[a-z]*.py"), ROOT / "trainer/legacy.py"]:
        tree = ast.parse(path.read_text(), feature_version=(3, 5))
        assert not any(isinstance(node, ast.JoinedStr | ast.AnnAssign) for node in ast.walk(tree)), path


@pytest.mark.slow
def test_a_real_python_3_5_is_examined(tmp_path):
    create = ["micromamba", "create", "-qy", "-p", tmp_path / "old", "-c", "conda-forge", "python=3.5", "pip"]
    subprocess.run(create, check=True, capture_output=True)
    wheels = [
        "--python-version=3.5",
        "--platform=manylinux1_x86_64",
        "--only-binary=:all:",
        "--no-deps",
        "--no-compile",
    ]
    site = tmp_path / "old/lib/python3.5/site-packages"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *wheels, "--target", site, "numpy==1.14.5"], check=True
    )
    snapshot = take_snapshot(str(tmp_path / "old/bin/python"), live=True)
    assert snapshot.interpreter.minor == "3.5"
    assert [(p.distribution, p.outcome) for p in snapshot.probes] == [("numpy", "ok")]
