"""`fix --run` beside `uv --exclude-newer`, on programs that time broke: search_size.py [--alone] [RECIPE...]

With --alone, the baseline is left out.
"""

import json
import shlex
import statistics
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from environment import Environment, stamps

from rldoctor.base.text.reading import parse_toml, read_text
from rldoctor.installers.resolver import published

_MOST_MOVED, _MOST_RUNS, _LEAST_SHARE_CURED = 3, 8, 0.9
_RUNS_BESIDE_THE_TRIALS = 2  # one diagnoses, and one verifies the repair
_MOST_RUNS_IF_NAMED = 3
_BASELINE_SECONDS = 300


@dataclass(frozen=True)
class Outcome:
    works: bool
    moved: int
    runs: int = 1
    is_named: bool = False  # a rule or a signature knew the cause before the search began
    needless: tuple[str, ...] = ()


def by_search(environment: Environment) -> Outcome:
    """The cache is a new one, so that no earlier search is remembered. uv's own cache stays warm."""
    program, before = environment.tool / "bin/rldoctor", _installed(environment)
    words = [str(program), "fix", "--apply", "--yes", "--format", "json", "--run", environment.recipe["symptom"]]
    files = stamps(environment.prefix)
    done = environment.run(f'XDG_CACHE_HOME="$CASE/cache" {shlex.join(words)} | tee ../search.json')
    report = json.loads(done.stdout or "{}")
    moved = _moved(before, environment)
    if environment.recipe.get("healthy"):
        return Outcome(stamps(environment.prefix) == files, moved)
    runs = len(report.get("search", {}).get("trials", [])) + _RUNS_BESIDE_THE_TRIALS
    if not _works(environment):
        return Outcome(False, moved, runs)
    is_named = any(step["reason"] != "program-failed" for step in report["plan"])
    needless = tuple(step["name"] for step in report["plan"] if _is_needless(step, environment))
    return Outcome(True, moved, runs, is_named, needless)


def _is_needless(step: dict[str, str], environment: Environment) -> bool:
    """Take one move back. It was needless if the command still works, and no further requirement is broken."""
    if step["action"] not in ("install", "replace", "remove"):
        return False
    broken = _broken_requirements(environment)
    was_taken_back = _put(step["name"], step["before"], environment)
    is_needless = was_taken_back and _broken_requirements(environment) <= broken and _works(environment)
    _put(step["name"], step["after"], environment)
    return is_needless


def _put(name: str, version: str | None, environment: Environment) -> bool:
    words = ["install", "--no-deps", f"{name}=={version}"] if version else ["uninstall", name]
    return environment.run(shlex.join(["uv", "pip", *words]), seconds=_BASELINE_SECONDS).ok


def _broken_requirements(environment: Environment) -> set[str]:
    lines = environment.run("uv pip check").stderr.splitlines()
    return {line for line in lines if line.startswith("The package")}


def by_date(environment: Environment) -> Outcome:
    """Everything is installed again as of the day after the library's release."""
    _, *wanted = shlex.split(environment.recipe["steps"][0].partition("--exclude-newer ")[2])
    name, _, version = wanted[0].partition("==")
    released, before = published(name.partition("[")[0], version), _installed(environment)
    assert released, f"the index has no date for {wanted[0]}"
    install = ["uv", "pip", "install", "--reinstall", "--upgrade", f"--exclude-newer={released + timedelta(days=1)}"]
    done = environment.run(shlex.join([*install, *wanted]), seconds=_BASELINE_SECONDS)
    return Outcome(done.ok and _works(environment), _moved(before, environment))


def _works(environment: Environment) -> bool:
    return environment.run(environment.recipe["symptom"]).ok


def _installed(environment: Environment) -> set[str]:
    return {path.name.lower() for path in environment.prefix.glob("lib/python3*/site-packages/*.*-info")}


def _moved(before: set[str], environment: Environment) -> int:
    return len({name.partition("-")[0] for name in before ^ _installed(environment)})


def main() -> None:
    named = [Path(word) for word in sys.argv[1:] if word != "--alone"]
    recipes = named or sorted(Path(__file__).parent.glob("drift/*.toml"))
    ours, theirs, harmed = list[Outcome](), list[Outcome](), 0
    for path in recipes:
        environment = Environment(path.stem, parse_toml(read_text(path), path), tool=Path(sys.prefix))
        with environment.fresh():
            outcome = by_search(environment)
        if environment.recipe.get("healthy"):
            harmed += not outcome.works
            print(f"{path.stem}: {'left alone' if outcome.works else 'HARMED'}", flush=True)
            continue
        ours.append(outcome)
        print(f"{path.stem}: search {outcome}", flush=True)
        if "--alone" not in sys.argv:
            with environment.fresh():
                theirs.append(by_date(environment))
            print(f"{path.stem}: baseline {theirs[-1]}", flush=True)
    meets_the_targets = not ours or _summarise(ours, theirs)
    sys.exit(bool(harmed) or not meets_the_targets)


def _summarise(ours: list[Outcome], theirs: list[Outcome]) -> bool:
    def median(outcomes: list[Outcome], field: str) -> float:
        return statistics.median([getattr(each, field) for each in outcomes if each.works] or [0])

    for name, outcomes in (("search", ours), ("baseline", theirs)):
        cured = sum(each.works for each in outcomes)
        medians = f"{median(outcomes, 'moved')} packages moved, {median(outcomes, 'runs')} runs"
        print(f"{name}: cured {cured} of {len(outcomes)}; medians {medians}")
    named = [outcome for outcome in ours if outcome.is_named]
    needless = [name for outcome in ours for name in outcome.needless]
    print(f"{len(named)} named causes took a median of {median(named, 'runs')} runs; needless moves: {needless}")
    enough = sum(outcome.works for outcome in ours) >= _LEAST_SHARE_CURED * len(ours)
    is_small = median(ours, "moved") <= _MOST_MOVED and not needless
    is_quick = median(ours, "runs") <= _MOST_RUNS and median(named, "runs") <= _MOST_RUNS_IF_NAMED
    return enough and is_small and is_quick


if __name__ == "__main__":
    main()
