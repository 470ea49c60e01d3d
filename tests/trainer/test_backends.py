import numpy as np
import pytest

from rldoctor.trainer.agents import make_agent
from rldoctor.trainer.arrays import Situation, Spaces, mapped, unstacked
from rldoctor.trainer.backends import open_backend
from rldoctor.trainer.backends.base import FrameStore, initial_state
from rldoctor.trainer.backends.layouts import choose_layout
from rldoctor.trainer.job import BACKENDS, PRECISIONS
from rldoctor.trainer.proof import learning
from rldoctor.trainer.proof.fast_path import GuardedLearner, relative_error
from rldoctor.trainer.proof.reference import check_numbers, random_batch
from rldoctor.trainer.settings import PRESETS, settings_for

PIXELS, VECTORS, CONTINUOUS = Spaces((84, 84), 6), Spaces((5,), 3), Spaces((5,), 2, True)


def prepared(backend, name="dqn", spaces=VECTORS, **changes):
    rng = np.random.default_rng(0)
    agent = make_agent(name, backend.ops, spaces, settings_for(name, pixels=spaces.pixels, changes=changes))
    start = initial_state(agent.initial_weights(rng))
    return (
        backend.learner(agent, start),
        mapped(lambda array: np.stack([array] * 2), random_batch(agent, rng, 8)),
        start,
    )


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("framework", BACKENDS)
def test_the_numbers_are_right(backend, framework, name):
    spaces = CONTINUOUS if name == "sac" else PIXELS if name == "dqn" else VECTORS
    result = check_numbers(backend(framework), name, spaces, settings_for(name, pixels=spaces.pixels, changes={}), 0)
    assert result.passed, result


@pytest.mark.parametrize(("op", "wrong"), [("relu", "outputs"), ("stop_gradient", "gradients")])
def test_a_faulty_operation_is_caught(op, wrong):
    faulty = open_backend("torch", "cpu")
    setattr(faulty.ops, op, lambda x: x)
    result = check_numbers(faulty, "sac", CONTINUOUS, settings_for("sac", pixels=False, changes={}), 0)
    assert not result.passed
    assert result.errors[wrong] > result.tolerances[wrong]


@pytest.mark.parametrize(
    ("name", "spaces", "changes"),
    [("dqn", PIXELS, {}), ("dqn", VECTORS, {"optimizer": "rmsprop"}), ("sac", CONTINUOUS, {"optimizer_epsilon": 1e-4})],
)
def test_the_backends_agree_on_updates_from_the_same_weights(backend, name, spaces, changes):
    moves = []
    for framework in BACKENDS:
        learner, batches, start = prepared(backend(framework), name, spaces, **changes)
        learner.update(batches)()
        moves.append({key: value - start[key] for key, value in learner.save().items()})
    assert moves[0]["count"] == 2
    assert np.abs(moves[0][next(key for key in start if key.endswith("kernel"))]).max() > 0
    for other in moves[1:]:
        assert max(relative_error(other[key], moves[0][key]) for key in start if moves[0][key].any()) < 0.01


@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_a_compiled_update_that_matches_is_kept(backend, framework):
    learner, batches, start = prepared(backend(framework))
    learner.accelerated = True
    GuardedLearner(learner, pytest.fail).update(batches)()
    assert learner.accelerated
    assert learner.save()["count"] == start["count"] + 2  # the trials have left no trace


def test_the_device_stores_hold_what_the_plain_one_does():
    import torch

    from rldoctor.trainer.backends.jax_backend import JaxStore
    from rldoctor.trainer.backends.torch_stores import DeviceStore

    frames, slots = np.arange(12, dtype=np.uint8).reshape(3, 2, 2), np.array([[4, 0], [1, 2]])
    stores = [
        FrameStore((5, 2, 2), "uint8"),
        JaxStore((5, 2, 2), "uint8"),
        DeviceStore((5, 2, 2), "uint8", torch.device("cpu")),
    ]
    for store in stores:
        store.write(np.array([4, 1, 2]), frames)
        assert (np.asarray(store.gather(slots)) == stores[0].gather(slots)).all()
        assert (store.read(1, 3) == frames[1:]).all()


@pytest.mark.parametrize(
    "name", ["sac", *(pytest.param(name, marks=pytest.mark.slow) for name in ("c51", "rainbow", "iqn"))]
)
def test_each_agent_learns(backend, reporter, name):
    """DQN's proof runs through the command, on every backend."""
    result = learning.check_learning(backend("torch"), name, 0, reporter)
    assert result.passed, result


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("dqn", {"gamma": 0}),
        ("sac", {"gamma": 0}),
        pytest.param("dqn", {"target_update_period": 10**9}, marks=pytest.mark.slow),
        *(pytest.param(name, {"gamma": 0}, marks=pytest.mark.slow) for name in ("c51", "rainbow", "iqn")),
    ],
)
def test_a_broken_learner_fails(backend, reporter, monkeypatch, name, fault):
    monkeypatch.setattr(learning, "MOST_UPDATES", 1000 if name == "sac" else 400)
    assert not learning.check_learning(backend("torch"), name, 0, reporter, fault).passed


def test_a_relu_that_rounds_to_the_other_side_of_zero_does_not_upset_the_gradient_check():
    rounding = open_backend("torch", "cpu")
    rounding.ops.relu = lambda x: x * (x > 5e-5)
    settings = settings_for("dqn", pixels=False, changes={"hidden_units": 1024})
    for seed in range(4):
        assert check_numbers(rounding, "dqn", VECTORS, settings, seed).errors["gradients"] < 1e-4


@pytest.mark.parametrize("framework", BACKENDS)
def test_every_layout_gives_the_same_values_and_bf16_gives_nearly_those(framework):
    opened, values = open_backend(framework, "cpu"), []
    for layout, precision in [*((layout, "fp32") for layout in opened.layouts), (opened.layouts[0], "bf16")]:
        opened.ops.layout = layout
        opened.set_precision(precision)
        learner, batches, _ = prepared(opened, spaces=PIXELS)
        values.append(learner.outputs(Situation(batches.observation[0]))())
    *exact, rounded = (relative_error(each, values[0]) for each in values)
    assert max(exact) < 1e-5 < rounded < 0.05
    assert values[-1].dtype == np.float32


def test_the_numbers_are_checked_in_fp32_whatever_the_precision():
    opened = open_backend("torch", "cpu")
    opened.set_precision("bf16")
    assert check_numbers(opened, "dqn", VECTORS, settings_for("dqn", pixels=False, changes={}), 0).passed
    assert opened.ops.precision == "bf16"


def test_a_layout_that_fails_is_not_chosen():
    opened = open_backend("torch", "cpu")
    opened.layouts, opened.ops.transpose_bytes = opened.layouts[:2], None
    choose_layout(opened, prepared(opened, spaces=PIXELS, batch_size=1, hidden_units=4)[0].agent)
    assert opened.ops.layout == "channels-last"


@pytest.mark.parametrize("name", ["dqn", "c51", "iqn"])
def test_an_update_spread_over_threads_is_the_plain_one_and_always_the_same(backend, name):
    from rldoctor.trainer.backends.torch_threads import threaded_learner

    small = {"hidden_units": 16, "num_tau_samples": 2, "num_tau_prime_samples": 2, "num_quantile_samples": 2}
    plain, batches, start = prepared(backend("torch"), name, PIXELS, **small)
    noise = plain.agent.acting_noise(np.random.default_rng(0), 8, explore=True)
    situation, results = Situation(batches.observation[0], noise), []
    for learner in (plain, threaded_learner(plain.agent, start, 2), threaded_learner(plain.agent, start, 2)):
        gradients = learner.gradients(unstacked(batches)[0])[1]
        before, losses = learner.outputs(situation), learner.update(batches)
        learner.sync_target()
        later_losses, after = learner.update(batches), learner.outputs(situation)
        results.append([*gradients.values(), before(), losses(), later_losses(), after()])
    expected, found, again = results
    assert max(map(relative_error, found, expected)) < 1e-4
    assert all(map(np.array_equal, found, again))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("framework", BACKENDS)
def test_on_a_gpu_the_fast_path_is_taken_and_right(framework, precision):
    pytest.importorskip(framework)
    opened = open_backend(framework, "cuda")
    if not opened.has_precision(precision):
        pytest.skip(f"the {opened.device_name} has no {precision}")
    opened.set_precision(precision)
    for layout in opened.layouts if precision == "fp32" else opened.layouts[:1]:
        opened.ops.layout = layout
        learner, batches, _ = prepared(opened, spaces=PIXELS)
        GuardedLearner(learner, pytest.fail).update(batches)()
        assert learner.accelerated
