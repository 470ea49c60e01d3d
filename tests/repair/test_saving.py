"""`fix --apply --save` with the real managers: the repair survives their next install, and undo restores the files."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import contents, linux_only, problems, report, rldoctor
from support.kills import killed_at

from rldoctor import api
from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.installers.projects.uv import UvProject
from rldoctor.installers.uv import executable
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.project import Project
from rldoctor.repair import session
from rldoctor.repair.plan import Plan, plan_of

pytestmark = [pytest.mark.filterwarnings("ignore:.*fork"), linux_only]
HEAD = '[project]\nname = "paper"\nversion = "0"\nrequires-python = ">=3.10"\n# keep this comment\n'


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def run(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def unstated(env, index):
    """pettingzoo needs core<2, and does not say so."""
    index.add("core", "1.5", {"core.py": "OLD = 1\n"})
    index.add("core", "2.0", {"core.py": ""})
    index.add("pettingzoo", "1.0", {"pettingzoo.py": "from core import OLD\n"}, ["core"])
    return env.install("pettingzoo", "core")


class Lowering:
    """A planner that knows the cure, as the search of `fix --run` would find it."""

    def plan(self, diagnosis):
        if "core 1.5" in map(str, diagnosis.snapshot.distributions):
            return Plan()
        failure = Finding("error", "It failed", "", id="import-failed")
        return plan_of(diagnosis.snapshot, failure, Remedy(require=("core<2",)), {"core": "1.5"})

    def annotate(self, report):
        return report


def request(env, *, save=True, project=None):
    return session.Request(env.python, Criteria(static=True, project=project), planner=Lowering(), save=save)


def save(env, confirm=None):
    return session.apply(request(env), session.Dialogue(confirm=confirm))


def uv_project(index, needs):
    Path("pyproject.toml").write_text(f'{HEAD}{needs}\n[[tool.uv.index]]\nurl = "{index.url}"\ndefault = true\n')
    run(executable(), "lock")


def sync(env):
    run(executable(), "sync", "--locked", "--all-extras", UV_PROJECT_ENVIRONMENT=str(env.folder))


@pytest.mark.parametrize(
    ("needs", "saved"),
    [
        ('dependencies = ["pettingzoo"]', '"core<2"'),
        ('dependencies = ["pettingzoo", "core>=1 ; os_name == \'posix\'"]', "\"core>=1,<2 ; os_name == 'posix'\""),
        ('dependencies = ["pettingzoo", "core>=2"]\n[dependency-groups]\ndev = ["core==2.0"]', '"core==1.5"'),
        (
            '[project.optional-dependencies]\nrl = ["pettingzoo", "core==2.0"]',
            'rl = [\n    "pettingzoo",\n    "core==1.5",',
        ),
    ],
)
def test_uv_keeps_the_repair_and_undo_restores_its_files(needs, saved, unstated, index, project):
    uv_project(index, needs)
    before = contents(project)
    assert save(unstated).fields["saved"]
    assert saved in Path("pyproject.toml").read_text()
    assert "# keep this comment" in Path("pyproject.toml").read_text()
    sync(unstated)
    assert unstated.runs("import pettingzoo")
    assert api.undo(unstated.folder).ok
    assert contents(project) == before
    assert unstated.runs("import core; assert not hasattr(core, 'OLD')")


def test_without_save_the_managers_own_command_is_given_and_works(unstated, index, project, monkeypatch):
    uv_project(index, 'dependencies = ["pettingzoo"]')
    before = contents(project)
    finding = problems(session.apply(request(unstated, save=False), session.Dialogue()).as_json())["pin-reverts-repair"]
    assert (finding["location"]["file"], contents(project)) == ("uv.lock", before)
    monkeypatch.setenv("PATH", str(Path(executable()).parent), prepend=":")
    run("sh", "-ec", "\n".join(finding["fix"]["commands"]), UV_PROJECT_ENVIRONMENT=str(unstated.folder))
    sync(unstated)
    assert unstated.runs("import pettingzoo")


def test_the_diff_is_shown_before_anything_changes_and_asked_about_once(unstated, index, project):
    uv_project(index, 'dependencies = [\n    "core==2.0",\n]')
    before, shown = (contents(project), contents(unstated.folder)), []

    def agree(question):
        assert (contents(project), contents(unstated.folder)) == before
        shown.append(question.fields["project_changes"][0]["diff"])
        return len(shown) > 1

    assert not save(unstated, agree).fields["applied"]
    assert save(unstated, agree).fields["saved"]
    assert shown == [["@@ -6,3 +6,3 @@", " dependencies = [", '-    "core==2.0",', '+    "core==1.5",', " ]"]] * 2


def test_a_diff_that_could_not_be_rehearsed_is_asked_about_afterwards(unstated, index, project, tmp_path):
    sibling = index.add("sibling", "1.0").relative_to(tmp_path)
    uv_project(index, f'dependencies = ["sibling"]\n[tool.uv.sources]\nsibling = {{ path = "../{sibling}" }}')
    before = contents(project)
    result = save(unstated, lambda question: not question.fields["project_changes"])
    assert (result.fields["applied"], result.fields["saved"], contents(project)) == (True, False, before)


def test_a_save_that_fails_keeps_the_repair_and_the_files(unstated, index, project):
    index.add("picky", "1.0", requires=["core>=2"])
    uv_project(index, 'dependencies = ["picky", "core==2.0"]\n[dependency-groups]\ndev = ["core>=2"]')
    before, result = contents(project), save(unstated)
    assert (result.ok, result.findings[0].id, contents(project)) == (False, "save-failed", before)
    assert unstated.runs("import pettingzoo")
    assert api.undo(unstated.folder).ok


def test_a_kill_while_the_manager_works_loses_nothing(unstated, index, project):
    def killed_midway():
        def cut_short(manager, say):
            Path("pyproject.toml").write_text("[proj")
            os.kill(os.getpid(), signal.SIGKILL)

        UvProject.run = cut_short
        return save(unstated)

    uv_project(index, 'dependencies = ["pettingzoo"]')
    before = contents(project), contents(unstated.folder)
    assert killed_at(None, killed_midway)
    assert api.undo(unstated.folder).ok
    assert (contents(project), contents(unstated.folder)) == before


def test_a_repair_can_be_saved_later_and_undo_spares_later_edits(sick, project):
    flags = ("fix", "--python", sick.folder, "--static", "--apply", "--yes")
    Path("requirements.txt").write_text("agent\ncore==2.0\n")
    assert report(*flags)["applied"]
    assert "+core==1.5" in rldoctor(*flags, "--save").stdout
    with Path("requirements.txt").open("a") as file:
        file.write("mine\n")
    assert not api.undo(sick.folder).ok
    assert Path("requirements.txt").read_text() == "agent\ncore==1.5\nmine\n"


def test_a_named_project_is_the_one_that_changes(unstated, tmp_path):
    (tmp_path / "paper").mkdir()
    for folder in (tmp_path, tmp_path / "paper"):
        (folder / "requirements.txt").write_text("core\n")
    session.apply(request(unstated, project=Project(str(tmp_path / "paper"), named=True)), session.Dialogue())
    assert [Path(folder, "requirements.txt").read_text() for folder in (".", "paper")] == ["core\n", "core<2\n"]


def test_with_nowhere_to_save_nothing_is_repaired(sick, project):
    before, done = contents(sick.folder), rldoctor("fix", "--python", sick.folder, "--apply", "--yes", "--save")
    assert (done.returncode, "nowhere to write" in done.stderr, contents(sick.folder)) == (2, True, before)


@needs("poetry")
@pytest.mark.parametrize(
    "head",
    [
        f'{HEAD}dependencies = ["pettingzoo"]\n[tool.poetry]\npackage-mode = false\n',
        '[tool.poetry]\npackage-mode = false\n# keep this comment\n[tool.poetry.dependencies]\npython = "^3.10"\n'
        'pettingzoo = "*"\n[tool.poetry.group.rl.dependencies]\ncore = "^2.0"\n',
    ],
    ids=["standard", "own tables"],
)
def test_poetry_keeps_the_repair(head, unstated, index, project, tmp_path, monkeypatch):
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path / "poetry"))
    monkeypatch.setenv("POETRY_KEYRING_ENABLED", "false")
    Path("pyproject.toml").write_text(f'{head}[[tool.poetry.source]]\nname = "ours"\nurl = "{index.url}"\n')
    run("poetry", "lock", VIRTUAL_ENV=str(unstated.folder))
    before, result = contents(project), save(unstated)
    assert (result.fields["saved"], problems(result.as_json())) == (True, {})
    assert "# keep this comment" in Path("pyproject.toml").read_text()
    run("poetry", "install", VIRTUAL_ENV=str(unstated.folder))
    assert unstated.runs("import pettingzoo")
    assert api.undo(unstated.folder).ok
    assert contents(project) == before


@pytest.mark.slow
@needs("pixi")
@needs("micromamba")
@pytest.mark.parametrize("table", ["dependencies", "pypi-dependencies"])
def test_pixi_keeps_the_repair(table, project):
    """Real OpenCV 4.8 from the index, beside a numpy 2 from either source."""
    tables = {"dependencies": 'python = "3.11.*"\n', "pypi-dependencies": 'opencv-python-headless = "==4.8.1.78"\n'}
    tables[table] += 'numpy = ">=2"  # keep this comment\n'
    head = '[workspace]\nname = "paper"\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
    Path("pixi.toml").write_text(head + "".join(f"[{name}]\n{text}" for name, text in tables.items()))
    run("pixi", "install")
    target, before = ".pixi/envs/default", {name: Path(name).read_bytes() for name in ("pixi.toml", "pixi.lock")}
    assert report("fix", "--python", target, "--apply", "--yes", "--save", status=0)["saved"]
    assert "# keep this comment" in Path("pixi.toml").read_text()
    shutil.copytree(project, project.parent / "clone", ignore=shutil.ignore_patterns(".pixi"))
    run("pixi", "run", "--locked", "--manifest-path=../clone", "python", "-c", "import cv2")
    assert api.undo(target).ok
    assert {name: Path(name).read_bytes() for name in before} == before


@pytest.mark.slow
@needs("micromamba")
def test_micromamba_builds_a_sound_environment_from_the_saved_file(project, tmp_path):
    text = "channels: [conda-forge]\ndependencies:\n  - python=3.11\n  - numpy>=2  # mine\n  - pip\n  - pip:\n"
    Path("environment.yml").write_text(f"{text}    - opencv-python-headless==4.8.1.78\n")
    run("micromamba", "create", "-qy", "-p", tmp_path / "first", "-f", "environment.yml")
    before = contents(project)
    assert report("fix", "--python", tmp_path / "first", "--apply", "--yes", "--save", status=0)["saved"]
    assert "  - numpy=1.26.4  # mine\n" in Path("environment.yml").read_text()
    run("micromamba", "create", "-qy", "-p", tmp_path / "second", "-f", "environment.yml")
    run(tmp_path / "second/bin/python", "-c", "import cv2")
    assert api.undo(tmp_path / "first").ok
    assert contents(project) == before
