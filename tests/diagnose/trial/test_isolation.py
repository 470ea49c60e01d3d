"""A trial changes nothing and leaves nothing, whichever way isolates it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import RLDOCTOR, ROOT, contents, eventually, linux_only, problems, processes_with
from support.drift import moved, publish_history, with_run
from support.trials import outcome, trial, write

pytestmark = linux_only
BUSY_WRITER = """
    import os, pathlib, shutil, sqlite3, sys, tempfile
    storage = pathlib.Path(open("where").read())
    for folder in (pathlib.Path(), storage, pathlib.Path("link")):
        (folder / "best.pt").write_text("untrained")
        with open(folder / "log.txt", "a") as log:
            log.write(" more")
        assert (folder / "best.pt").read_text() == "untrained"
        assert (folder / "log.txt").read_text().startswith("kept more")
    (storage / "runs/1").mkdir(parents=True)
    with tempfile.NamedTemporaryFile("w", dir=storage, delete=False) as file:
        file.write("whole")
    os.replace(file.name, storage / "runs/1/model")
    sqlite3.connect(str(storage / "runs/study.db")).execute("create table trials (score)")
    shutil.copytree(storage / "runs", storage / "backup")
    shutil.rmtree(storage / "old")
    os.remove("large")
    assert sorted(os.listdir(storage)) == ["backup", "best.pt", "log.txt", "runs"]
    assert [name for _, _, names in os.walk(storage / "backup/1") for name in names] == ["model"]
    assert not os.path.exists("large") and not (storage / "old").exists()
    pathlib.Path(sys.prefix, "pyvenv.cfg").write_text("broken")
    pathlib.Path.home().joinpath(".settings").write_text("new")
"""


@pytest.fixture
def storage(tmp_path, monkeypatch):
    """The working folder is a project, beside a folder of results and a home."""
    for folder in ("project", "storage"):
        write(f"{folder}/best.pt", "trained")
        write(f"{folder}/log.txt", "kept")
    write("storage/old/run/events", "scores")
    write("project/where", str(tmp_path / "storage"))
    (tmp_path / "home").mkdir()
    (tmp_path / "project/link").symlink_to(tmp_path / "storage")
    with (tmp_path / "project/large").open("wb") as file:
        file.truncate(40 << 20)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "storage"


def test_every_change_works_is_listed_and_is_thrown_away(way, env, storage, tmp_path):
    write("train.py", BUSY_WRITER)
    before = contents(tmp_path)
    run = trial(env, BUSY_WRITER, status=0)["run"]
    assert contents(tmp_path) == before
    listed = {os.path.relpath(path, tmp_path) for path in run["writes"]}
    assert {"project/best.pt", "project/large", "storage/runs/1/model", "storage/old", "home/.settings"} <= listed
    assert not {"project/train.py", "project/where", "project/link"} & listed


def test_a_program_that_is_not_python_may_write_in_the_project_and_in_a_folder_that_it_is_given(way, env, storage):
    write("run.sh", 'set -e\necho new > best.pt\nmkdir "$1/runs"\necho new > "$1/best.pt"\npython train.py')
    assert outcome(env, "assert open('best.pt').read() == 'new\\n'", command=f"sh run.sh {storage}") == "finished"
    assert Path("best.pt").read_text() == (storage / "best.pt").read_text() == "trained"


def test_a_write_that_we_deny_is_not_the_program_s_fault(way, env, storage):
    write("run.sh", "set -e\necho new > $(cat where)/best.pt\n")
    document = trial(env, "", command="sh run.sh")
    assert (storage / "best.pt").read_text() == "trained"
    assert list(problems(document)) == ([] if way == "overlays" else ["trial-write-denied"])


def test_trials_start_alike_but_hand_their_downloads_on(way, env, index, storage, monkeypatch):
    publish_history(index)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    fetched = []
    index.refuses = lambda path: bool(path.startswith("/core/?weights") and fetched.append(path))
    source = f"""
        import os, pathlib, urllib.request
        os.makedirs("runs/seed1")
        weights = pathlib.Path("~/.cache/models/weights").expanduser()
        if not weights.exists():
            weights.parent.mkdir(parents=True, exist_ok=True)
            weights.write_bytes(urllib.request.urlopen("{index.url}/core/?weights").read())
        import agent
        agent.train()
    """
    write("train.py", source)
    assert moved(with_run("fix", env.install("agent", deps=True))) == {"core": "1.3"}
    assert len(fetched) == 1
    assert not (Path.home() / ".cache/models").exists()


@pytest.mark.parametrize("python_path", ["", "export PYTHONPATH=."])
def test_a_launcher_that_activates_the_real_environment_is_repaired(way, env, index, python_path):
    if way == "copy" and python_path:
        pytest.skip("there, nothing of ours can get into the real environment's Python")
    publish_history(index)
    write("train.py", "import agent\nagent.train()\n")
    write("run.sh", f". '{env.folder}/bin/activate'\n{python_path}\npython train.py | tee log\n")
    assert moved(with_run("fix", env.install("agent", deps=True), command="bash run.sh")) == {"core": "1.3"}


def test_renaming_an_old_folder_works_though_an_overlay_cannot_do_it(way, env, storage):
    write("results/scores", "1")
    assert outcome(env, "import os\nos.rename('results', 'earlier')\nopen('earlier/scores').read()") == "finished"
    assert Path("results/scores").exists()


def test_nothing_outlives_our_own_kill(way, env, tmp_path, monkeypatch):
    token = f"rldoctor-test-{os.urandom(4).hex()}"
    source = """
        import _posixshmem, os, signal, subprocess, sys, time
        _posixshmem.shm_open("/" + sys.argv[1], os.O_CREAT | os.O_RDWR)
        stubborn = "trap '' INT TERM; while :; do sleep 1; done"
        subprocess.run(["setsid", "-f", "env", "-i", "sh", "-c", stubborn, sys.argv[1] + "-daemon"])
        time.sleep(600)
    """
    write("train.py", source)
    (tmp_path / "t").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "t"))
    command = [*RLDOCTOR, "check", "--static", "--python", env.python, "--run", f"python train.py {token}"]
    with subprocess.Popen(command) as doctor:
        eventually(lambda: processes_with(f"{token}-daemon"))
        doctor.send_signal(signal.SIGKILL)
    eventually(lambda: not processes_with(token) and not processes_with(f"{token}-daemon"))
    eventually(lambda: not Path("/dev/shm", token).exists() and not os.listdir(tmp_path / "t"))


def test_a_run_is_asked_to_stop_before_it_is_forced(env, index):
    heard = []
    index.refuses = lambda path: bool(heard.append(path))
    source = f"""
        import itertools, signal, time, urllib.request
        def tell(number, frame):
            urllib.request.urlopen("{index.url}/?" + signal.Signals(number).name)
        signal.signal(signal.SIGINT, tell)
        signal.signal(signal.SIGTERM, tell)
        for step in itertools.count():
            print(step)
            time.sleep(0.05)
    """
    assert outcome(env, source, "--run-for=1s") == "running"
    assert heard == ["/?SIGINT", "/?SIGTERM"]


def test_trackers_are_offline_even_where_the_code_asks_for_online(env, index):
    env.install(index.add("wandb", "1", {"wandb.py": "def init(mode=None): return mode\ndef login(): 1 / 0"}))
    source = """
        import os, wandb
        wandb.login()
        assert wandb.init(mode="online") == "offline" and wandb.init(mode="disabled") == "disabled"
        assert os.environ["WANDB_MODE"] == "dryrun" and "MLFLOW_TRACKING_URI" not in os.environ
    """
    assert outcome(env, source, env={"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}) == "finished"


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() or not shutil.which("setpriv"), reason="needs root")
@pytest.mark.parametrize("group", ["own", "the lab's"])
def test_a_user_who_is_not_root_is_isolated_too(way, group):
    """On a cluster, files often belong to a group that a user namespace can't map."""
    user, lab = 61234, 61235
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        write(home / "project/best.pt", "trained")
        write(home / "storage/runs/best.pt", "trained")
        write(
            home / "project/train.py", "for folder in '.', '../storage/runs': open(folder + '/best.pt', 'a').write('!')"
        )
        for path in [home, *home.rglob("*")]:
            os.chown(path, user, user if group == "own" else lab)
        # The capability lets this user reach a Python in root's home. A user namespace takes it away again.
        reach = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={lab}", *reach]
        python = shutil.which("python3", path="/usr/bin") or pytest.skip("needs the system's Python")
        shutil.copytree(ROOT / "rldoctor", home / "doctor/rldoctor")
        shutil.copytree(ROOT / "matrices", home / "doctor/rldoctor/matrices")
        variables = {**os.environ, "HOME": name, "XDG_CACHE_HOME": f"{name}/cache", "PYTHONPATH": f"{name}/doctor"}
        command = [*RLDOCTOR, "check", "--static", "--python", python, "--run", "python train.py", "--format=json"]
        done = subprocess.run([*as_user, *command], cwd=home / "project", env=variables, capture_output=True, text=True)
        run = json.loads(done.stdout)["run"]
        assert (run["outcome"], run["write_count"]) == ("finished", 2), done.stdout
        assert (run["isolation"] == "overlays") == (way == "overlays" and group == "own")
        assert (home / "project/best.pt").read_text() == (home / "storage/runs/best.pt").read_text() == "trained"


USES_WHAT_IT_MADE = """
    import glob, multiprocessing, os, pathlib, pickle, sqlite3, subprocess, sys
    storage = pathlib.Path(open("where").read())
    def write(number):
        for folder in sorted(storage.glob("seeds/*")):
            (folder / f"monitor{number}.csv").write_text("")
    workers = [multiprocessing.Process(target=write, args=(number,)) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(list(storage.rglob("monitor*.csv"))) == 80
    (storage / "new").mkdir()
    (storage / "new/made.py").write_text("")
    subprocess.check_call(["cat", str(storage / "new/made.py")], cwd=storage / "new")
    sys.path.append(str(storage / "new"))
    import made
    sqlite3.connect(database=str(storage / "new/study.db")).execute("create table trials (score)")
    assert not any(entry.is_symlink() for entry in os.scandir() if entry.name == "large")
    assert pathlib.Path(__file__).resolve().parent == pathlib.Path.cwd()
    os.fchmod(os.open(storage / "best.pt", os.O_RDONLY), 0o400)
    assert pickle.loads(pickle.dumps(os.kill)) is os.kill
"""


def test_a_program_can_use_what_it_has_just_made(way, env, storage):
    for seed in range(20):
        (storage / f"seeds/{seed}").mkdir(parents=True)
    Path("runs").mkdir()
    Path("latest").symlink_to("runs")
    document = trial(env, USES_WHAT_IT_MADE, command=f"env python {Path('train.py').absolute()}")
    assert document["run"]["works"], document["findings"]
    assert (storage / "best.pt").stat().st_mode & 0o200
    assert outcome(env, "", command="python train.py > latest/log") == "finished"


def test_files_in_shared_memory_are_neither_changed_nor_left(way, env):
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm") as real:
        source = f"open({real.name!r}, 'w').write('trial')\nopen({real.name + '.new'!r}, 'w').write('trial')"
        assert outcome(env, source) == "finished"
        assert (Path(real.name).read_text(), os.path.exists(real.name + ".new")) == ("", False)
