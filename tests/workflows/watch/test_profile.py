"""Where a watched run's time goes. The programs mostly sleep, so the shares don't depend on the machine's speed."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import RLDOCTOR, eventually, linux_only, problems, report, rldoctor
from support.trials import write

from rldoctor.workflows.watch.causes import find_causes, memory_runs_out
from rldoctor.workflows.watch.profile import SHARES, Line, Profile
from rldoctor.workflows.watch.resources import Point, Resources

pytestmark = linux_only
WORLD = """
import time
import gymnasium

class World(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pace=0.0, render_mode=None):
        self.pace, self.render_mode = pace, render_mode

    def reset(self, **_):
        return 0, {}

    def step(self, action):
        time.sleep(self.pace)
        return 0, 0.0, False, False, {}

    def render(self):
        time.sleep(0.02)
"""


def watched(source, *flags, **options):
    write("world.py", WORLD)
    write("train.py", source)
    done = rldoctor("watch", "--format=json", *flags, "--", sys.executable, "train.py", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_slow_simulator_is_named_with_the_time_to_the_goal():
    source = "from world import World\nworld = World(0.02)\nfor _ in range(80):\n    world.step(0)\n"
    document = watched(source, "--goal-steps", "1M")
    profile = document["profile"]
    assert (profile["steps"], profile["bottleneck"]) == (80, "environment")
    assert document["findings"][0]["id"] == "slow-simulator"
    assert document["seconds_to_goal"] == pytest.approx(1e6 / profile["steps_per_second"], rel=0.01)


@pytest.mark.parametrize("way", ["fork", "forkserver", "spawn"])
def test_steps_in_workers_are_counted_once(way):
    document = watched(f"""
        import functools, gymnasium
        from world import World
        if __name__ == "__main__":
            worlds = gymnasium.vector.AsyncVectorEnv([functools.partial(World, 0.02)] * 2, context="{way}")
            worlds.reset()
            for _ in range(70):
                worlds.step([0, 0])
            worlds.close()
    """)
    assert (document["profile"]["steps"], document["profile"]["bottleneck"]) == (140, "environment")
    assert problems(document) == {}


def test_runs_that_follow_each_other_add_up_their_time():
    write("seed.py", "from world import World\nworld = World(0.02)\nfor _ in range(25):\n    world.step(0)\n")
    profile = watched("import subprocess, sys\nfor _ in range(3):\n    subprocess.run([sys.executable, 'seed.py'])\n")
    assert profile["profile"]["steps"] == 75
    assert profile["profile"]["steps_per_second"] <= 50


def test_a_window_is_named():
    document = watched("""
        from world import World
        world = World(render_mode="human")
        for _ in range(80):
            world.step(0)
            world.render()
    """)
    assert (document["profile"]["bottleneck"], list(problems(document))) == ("rendering", ["slow-rendering"])


def test_the_users_slowest_line_comes_first():
    profile = watched("""
        import time
        from world import World
        world = World()
        for _ in range(80):
            world.step(0)
            time.sleep(0.02)
    """)["profile"]
    slowest = profile["lines"][0]
    assert (profile["bottleneck"], Path(slowest["file"]).name, slowest["line"]) == ("other", "train.py", 6)


def test_an_agent_that_learns_and_acts_in_one_call_has_both_shares():
    shares = watched("""
        import time, torch
        from world import World

        class Agent:
            def __init__(self):
                self.weight = torch.ones(1, requires_grad=True)
                self.weight.register_hook(lambda gradient: time.sleep(0.01))

            def step(self):
                self.learn()
                values = time.sleep(0.02)
                self.action = int(values is None)
                return self.action

            def learn(self):
                time.sleep(0.01)
                self.weight.sum().backward()

        world, agent, action = World(), Agent(), 0
        for _ in range(70):
            world.step(action)
            action = agent.step()
    """)["profile"]["shares"]
    assert shares["acting"] > 0.25
    assert shares["learning"] > 0.25


def test_the_wait_for_a_learner_thread_is_learning():
    profile = watched("""
        import time, torch
        from concurrent.futures import ThreadPoolExecutor
        from world import World
        weight = torch.ones(1, requires_grad=True)
        weight.register_hook(lambda gradient: time.sleep(0.01))

        def learn():
            time.sleep(0.01)
            weight.sum().backward()

        world, learner = World(), ThreadPoolExecutor(1)
        for _ in range(80):
            world.step(0)
            learner.submit(learn).result()
    """)["profile"]
    assert profile["shares"]["learning"] > 0.7


def test_steps_taken_in_two_halves_are_counted_once():
    profile = watched("""
        import gymnasium, numpy

        class Worlds(gymnasium.vector.VectorEnv):
            def recv(self):
                return (numpy.zeros(4),) * 4 + ({},)

            def step(self, actions):
                return self.recv()

        worlds = Worlds()
        for _ in range(10):
            worlds.recv()
            worlds.step(None)
    """)["profile"]
    assert profile["steps"] == 80


def test_the_wait_for_an_update_that_jax_runs_in_the_background_is_learning():
    profile = watched("""
        import jax, numpy, time
        from world import World
        jax.config.update("jax_check_tracer_leaks", True)
        learn = jax.jit(jax.grad(lambda weights: jax.numpy.tanh(weights @ weights @ weights).sum()))
        act = jax.jit(lambda weights: weights[0].argmax())
        world, weights = World(), jax.numpy.ones((500, 500))
        jax.vmap(learn)(weights[None, :2, :2])
        numpy.asarray(act(learn(weights)))
        end = time.monotonic() + 2
        while time.monotonic() < end:
            action = numpy.asarray(act(weights))
            world.step(action)
            weights = learn(weights)
    """)["profile"]
    assert profile["shares"]["learning"] > 0.6


def test_a_program_may_delete_the_result_of_its_update():
    profile = watched("""
        import jax, time
        from world import World
        learn = jax.jit(jax.grad(lambda weights: (weights @ weights).sum()))
        world, weights = World(), jax.numpy.ones((400, 400))
        for _ in range(20):
            world.step(0)
            learn(weights).delete()
            time.sleep(0.02)
    """)["profile"]
    assert profile["updates"] == 20


def test_a_warm_up_does_not_make_the_whole_training_loop_learning():
    shares = watched("""
        import time, torch
        from world import World
        world, weight = World(), torch.ones(1, requires_grad=True)
        weight.register_hook(lambda gradient: time.sleep(0.01))

        def train():
            for _ in range(50):
                world.step(0)
                time.sleep(0.03)
                weight.sum().backward()

        world.step(0)
        train()
    """)["profile"]["shares"]
    assert shares["other"] > shares["learning"] > 0


def test_tensorflow_that_traces_again_and_again_is_named():
    document = watched("""
        import tensorflow as tf
        from world import World
        world, weight = World(), tf.Variable(1.0)

        @tf.function
        def learn(rate):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.nn.softmax(tf.tanh(weight * tf.ones(8))))
            weight.assign_sub(rate * tape.gradient(loss, weight))

        for step in range(80):
            world.step(0)
            learn(1 / (step + 1))
    """)
    assert list(problems(document)) == ["slow-compiling"]


def test_the_users_sitecustomize_still_runs_and_the_observer_can_be_left_out():
    write("mine/sitecustomize.py", "import builtins\nbuiltins.MINE = 1\n")
    source = "from world import World\nWorld().step(MINE)\n"
    assert watched(source, env={"PYTHONPATH": "mine"})["profile"]["steps"] == 1
    assert watched(source, "--no-observe", env={"PYTHONPATH": "mine"})["profile"] is None


def test_a_long_run_gives_its_report_and_goes_on():
    write("world.py", WORLD)
    write(
        "train.py",
        """
        import os
        from world import World
        world = World(0.01)
        world.step(0)
        open("began", "w").close()
        while not os.path.exists("stop"):
            world.step(0)
    """,
    )
    with subprocess.Popen([*RLDOCTOR, "watch", "--", sys.executable, "train.py"]) as running:
        try:
            eventually(Path("began").exists)
            assert report("watch", "--pid", running.pid)["profile"]["bottleneck"] == "environment"
            assert psutil.Process(running.pid).children()
        finally:
            Path("stop").touch()
    assert running.returncode == 0


def causes(shares, card=None, **facts):
    profile = Profile(10.0, dict.fromkeys(SHARES, 0.0) | shares, [Line("train.py", 1, 0.1)], steps=1000, **facts)
    resources = Resources(None)
    resources.cores, resources.load_before = 4, 0.0
    return [finding.id for finding in find_causes(profile, resources, card)]


def test_threads_are_blamed_only_beyond_the_cores():
    assert causes({"learning": 1.0}, device="cpu", torch_threads=16) == ["slow-threads"]
    assert causes({"learning": 1.0}, device="cpu", torch_threads=2) == []


def test_only_a_large_network_is_sent_to_the_gpu():
    assert causes({"learning": 1.0}, "T4", device="cpu", parameters=2_000_000) == ["slow-model-on-cpu"]
    assert causes({"learning": 1.0}, "T4", device="cpu", parameters=5000) == []
    assert causes({"learning": 1.0}, "T4", device="cuda:0", parameters=2_000_000) == []


def test_memory_is_said_to_run_out_only_if_it_keeps_growing_and_the_goal_is_beyond():
    def run(memory_at):
        return [Point(float(second), 100 * second, memory_at(second), 1e9) for second in range(1, 61)]

    steady, filled = run(lambda second: 5e6 * second), run(lambda second: 5e6 * min(second, 30))
    beyond = 100_000
    assert memory_runs_out(steady, beyond).id == "memory-runs-out"
    assert memory_runs_out(steady, 6100) is None
    assert memory_runs_out(filled, beyond) is None
