"""`fix --run` beside `uv --exclude-newer`, on programs that time broke: search_size.py [RECIPE...]"""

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
_BASELINE_SECONDS = 300


@dataclass(frozen=True)
class Outcome:
    works: bool
    moved: int
    runs: int = 1


def by_search(environment: Environment) -> Outcome:
    """The cache is a new one, so that no earlier search is remembered. uv's own cache stays warm."""
    program, before = environment.tool / "bin/rldoctor", _installed(environment)
    words = [str(program), "fix", "--apply", "--yes", "--format", "json", "--run", environment.recipe["symptom"]]
    files = stamps(environment.prefix)
    done = environment.run(f'XDG_CACHE_HOME="$CASE/cache" {shlex.join(words)} | tee ../search.json')
    trials = json.loads(done.stdout or "{}").get("search", {}).get("trials", [])
    if environment.recipe.get("healthy"):
        return Outcome(stamps(environment.prefix) == files, _moved(before, environment))
    return Outcome(_works(environment), _moved(before, environment), len(trials) + _RUNS_BESIDE_THE_TRIALS)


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
    recipes = list(map(Path, sys.argv[1:])) or sorted(Path(__file__).parent.glob("drift/*.toml"))
    ours, theirs, harmed = list[Outcome](), list[Outcome](), 0
    for path in recipes:
        environment = Environment(path.stem, parse_toml(read_text(path), path), tool=Path(sys.prefix))
        with environment.fresh():
            outcome = by_search(environment)
        if environment.recipe.get("healthy"):
            harmed += not outcome.works
            print(f"{path.stem}: {'left alone' if outcome.works else 'HARMED'}", flush=True)
            continue
        with environment.fresh():
            theirs.append(by_date(environment))
        ours.append(outcome)
        print(f"{path.stem}: search {outcome}, baseline {theirs[-1]}", flush=True)
    meets_the_targets = not ours or _summarise(ours, theirs)
    sys.exit(bool(harmed) or not meets_the_targets)


def _summarise(ours: list[Outcome], theirs: list[Outcome]) -> bool:
    def median(outcomes: list[Outcome], field: str) -> float:
        return statistics.median([getattr(each, field) for each in outcomes if each.works] or [0])

    for name, outcomes in (("search", ours), ("baseline", theirs)):
        cured = sum(each.works for each in outcomes)
        medians = f"{median(outcomes, 'moved')} packages moved, {median(outcomes, 'runs')} runs"
        print(f"{name}: cured {cured} of {len(outcomes)}; medians {medians}")
    enough = sum(each.works for each in ours) >= _LEAST_SHARE_CURED * len(ours)
    return enough and median(ours, "moved") <= _MOST_MOVED and median(ours, "runs") <= _MOST_RUNS


if __name__ == "__main__":
    main()
