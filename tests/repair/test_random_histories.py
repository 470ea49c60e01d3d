"""Random histories of a real environment. Every undo either restores exactly, or refuses and changes nothing."""

import contextlib
import random
import shutil
from dataclasses import dataclass, field

import pytest
from support import contents, linux_only
from support.environments import Environment
from support.kills import fixing, killed_at

from rldoctor import api
from rldoctor.installers.uv_errors import UvError
from rldoctor.repair.journal import Journals

pytestmark = [pytest.mark.filterwarnings("ignore:.*fork"), linux_only]
WEIGHTS = {"fix": 3, "kill_a_fix": 4, "undo": 5, "kill_an_undo": 2, "install": 3, "edit": 2, "recreate": 1, "move": 2}


@dataclass
class Repair:
    before: dict
    interrupted: bool
    moved_files: bool
    disturbed: bool = False  # the user has changed the repaired package since
    edits: dict = field(default_factory=dict)


class History:
    """The environment, and a model of the repairs that it could undo."""

    def __init__(self, env, index, seed):
        self.env, self.index, self.random = env, index, random.Random(seed)
        self.repairs, self.repairs_of_the_other = [], []
        self.journals, self.away = Journals(env.python), env.folder.with_name("away")

    def now(self):
        return contents(self.env.folder)

    def of_core(self, files):
        return {path: digest for path, digest in files.items() if "core" in str(path.relative_to(self.env.folder))}

    def count(self):
        return len(list(self.journals.folder.glob("*.json")))

    def fix(self, change=None):
        if self.repairs and self.repairs[-1].interrupted and not self.undo(force=False):
            before = self.now()
            assert not fixing(self.env)().ok
            assert self.now() == before
            return
        before, count = self.now(), self.count()
        killed_at(change, fixing(self.env))
        if self.count() > count:
            self.repairs.append(Repair(before, self.journals.active.exists(), self.now() != before))
        else:
            assert self.now() == before

    def kill_a_fix(self):
        self.fix(self.random.randrange(26))

    def undo(self, force=None):
        before = self.now()
        result = api.undo(self.env.folder, force=self.random.random() < 0.5 if force is None else force)
        if not result.as_dict()["undone"]:
            assert self.now() == before
            assert not self.repairs or self.repairs[-1].disturbed, result
            return False
        repair, after = self.repairs.pop(), self.now()
        expected = self.of_core(repair.before if repair.moved_files else before)
        if repair.interrupted:  # an edit to a file that the repair never reached may stay
            expected |= {path: digest for path, digest in repair.edits.items() if after.get(path) == digest}
        assert self.of_core(after) == expected
        assert after.items() - self.of_core(after).items() == before.items() - self.of_core(before).items()
        kept = {*after.values(), *contents(self.journals.folder).values()}
        assert all(digest in kept for path, digest in repair.edits.items() if before.get(path) == digest)
        return True

    def kill_an_undo(self):
        if self.repairs and not self.repairs[-1].disturbed:
            count = self.count()
            killed_at(self.random.randrange(14), lambda: api.undo(self.env.folder))
            if self.count() < count:
                assert self.of_core(self.now()) == self.of_core(self.repairs.pop().before)
            elif self.journals.active.exists():
                self.repairs[-1].interrupted = True

    def install(self):
        release = self.random.choice(["core==2.0", "core==2.1", "bystander==1.0", "bystander==2.0"])
        if release.startswith("core"):
            self.disturb()
        with contextlib.suppress(UvError):  # it may refuse a package whose RECORD a killed repair has moved
            self.env.install(release)

    def edit(self):
        path = self.env.site / "core/__init__.py"
        if path.exists():
            self.disturb()
            path.unlink()
            path.write_text(f"N = {self.random.randrange(100, 1000)}\n")  # as long as the original
            if self.repairs:
                self.repairs[-1].edits[path] = self.now()[path]

    def disturb(self):
        for repair in self.repairs:
            repair.disturbed = True

    def recreate(self):
        shutil.rmtree(self.env.folder, ignore_errors=True)
        Environment(self.env.folder).install("core==2.0", "agent")
        self.repairs = []

    def move(self):
        """Another environment takes the path, and this one may come back later."""
        waiting = self.env.folder.rename(self.env.folder.with_name("waiting"))
        self.repairs, self.repairs_of_the_other = self.repairs_of_the_other, self.repairs
        if self.away.exists():
            self.away.rename(self.env.folder)
        else:
            self.recreate()
        waiting.rename(self.away)


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 30))])
def test_an_undo_restores_exactly_or_changes_nothing(seed, sick, index):
    index.add("core", "2.1", {"core/__init__.py": "NEW = 3\n", "core/later.py": ""})
    for version in ("1.0", "2.0"):
        index.add("bystander", version)
    history = History(sick, index, seed)
    for step in history.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=20):
        getattr(history, step)()
    while history.undo(force=True):
        pass
