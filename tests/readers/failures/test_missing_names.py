"""Plain `check` looks at the names that RL packages take from their dependencies."""

import pytest
from support import problems, report
from support.drift import NEW_CORE, publish

FIRST_STEP = "import optax\nclass Env:\n    def step(self):\n        return optax.step()\n"


@pytest.mark.parametrize(
    ("source", "alarms"),
    [
        (FIRST_STEP, ["name-missing"]),
        (FIRST_STEP.replace("optax.step()", "optax.advance()"), []),
        (FIRST_STEP.replace("optax.step()", "optax.step() if hasattr(optax, 'step') else optax.advance()"), []),
        (FIRST_STEP.replace("def step", "def seldom_used"), []),
        ("try:\n    from optax import step\nexcept ImportError:\n    from optax import advance\n", []),
    ],
)
def test_a_name_that_the_first_step_needs_is_looked_for(env, index, source, alarms):
    files = {"pettingzoo/__init__.py": "", "pettingzoo/game.py": source}
    env.install(publish(index, "optax", "2.0", NEW_CORE), index.add("pettingzoo", "1.0", files, ["optax"]))
    assert list(problems(report("check", "--python", env.folder))) == alarms
