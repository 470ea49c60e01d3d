"""Whether a sample of the stack is learning or acting. Both run the same network, so the way to it must tell."""

from typing import NamedTuple

from rldoctor.diagnose.trial.records import Place, Stack
from rldoctor.workflows.watch import statements


class Sample(NamedTuple):
    # environment, compiling, gradient, network, waiting or plain. While JAX finishes an update in the background, a
    # network's sample is `behind` it and a plain one is `beside` it.
    kind: str
    stack: Stack  # without the frameworks' own frames
    seconds: float


class Fork(NamedTuple):
    """The function in which the way to an update parts from the way to a step, and the line that each takes."""

    depth: int
    update: Place
    step_line: int = 0
    acting: frozenset[Place] = frozenset()  # within the call that updates


def find_forks(samples: list[Sample], step_sites: list[Stack]) -> set[Fork]:
    """Return the forks between every update that was sampled and every place that takes a step."""
    updates = {tuple(sample.stack) for sample in samples if sample.kind == "gradient"}
    forks = set()
    for update in updates:
        for step in step_sites or [[]]:
            fork = _fork(list(update), step)
            if fork and not any(_would_learn_at(site, fork) for site in step_sites):
                forks.add(fork)
    return forks


def share_of(sample: Sample, forks: set[Fork], step_sites: list[Stack]) -> str:
    if sample.kind == "compiling":
        return "compiling"
    if sample.kind in ("gradient", "behind"):
        return "learning"
    # A step's own line works out its argument, as in `step(action.cpu().numpy())`, where a GPU is waited for.
    acts = sample.stack in step_sites or any(fork.acting.intersection(sample.stack) for fork in forks)
    if sample.kind == "beside" and (acts or _reads_an_array(sample.stack)):
        return "learning"
    if acts:
        return "acting"
    if any(_is_on_the_way_to_an_update(sample, fork) for fork in forks):
        return "learning"
    if sample.kind == "network":
        return "acting"
    return "other"


def _reads_an_array(stack: Stack) -> bool:
    """These calls wait for JAX in native code, so no frame of the framework shows it."""
    return bool(stack and statements.calls(stack[-1].file, stack[-1].line) & {"asarray", "array", "block_until_ready"})


def _would_learn_at(step: Stack, fork: Fork) -> bool:
    """Seen from a warm-up or an evaluation, the whole training loop lies on the way to an update, its steps too."""
    return _is_on_the_way_to_an_update(Sample("plain", step, 0.0), fork)


def _fork(update: Stack, step: Stack) -> Fork | None:
    if not update:
        return None
    if not step:  # this process only learns, so all that its updating function does is learning
        return Fork(len(update) - 1, update[-1])
    for depth, (to_update, to_step) in enumerate(zip(update, step, strict=False)):
        if to_update == to_step:
            continue
        if (to_update.file, to_update.function) != (to_step.file, to_step.function):
            return Fork(depth, to_update)
        return Fork(depth, to_update, to_step.line, _places_that_act(update[depth:], to_step))
    return None


def _places_that_act(update: Stack, step: Place) -> frozenset[Place]:
    """Find the acting within a call that both learns and acts, as in `action = agent.step(reward, observation)`.

    It is known by its result, which goes to the step. Its acting is in the lines that work out that result.
    """
    caller = update[0]
    if statements.name_set(caller.file, caller.line) not in statements.names_passed(step.file, step.line):
        return frozenset()
    places: set[Place] = set()
    for callee in update[1:]:
        spans = statements.behind_the_result(callee.file, callee.line)
        for lines in spans:
            if callee.line not in lines:
                places.update(callee._replace(line=line) for line in lines)
        if not any(callee.line in lines for lines in spans):  # the calls below this one only learn
            break
    return frozenset(places)


def _is_on_the_way_to_an_update(sample: Sample, fork: Fork) -> bool:
    """Say whether a sample belongs to the update.

    It does if it is in the call or the block that makes the update and no step, or at a network between the two.
    """
    if len(sample.stack) <= fork.depth:
        return False
    place = sample.stack[fork.depth]
    update = fork.update
    if (place.file, place.function) != (update.file, update.function):
        return False
    if place.line in statements.lines_around(update.file, update.line, fork.step_line):
        return True
    return sample.kind == "network" and fork.step_line < place.line <= update.line
