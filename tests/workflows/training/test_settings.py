import pytest

from rldoctor.base.errors import UsageError
from rldoctor.base.text.quantities import duration, parse_duration, parse_steps
from rldoctor.trainer.job import Job
from rldoctor.workflows.training.jobs import configured, validated

GIN = """
import dopamine.jax.agents.rainbow.rainbow_agent
RATE = 2.5e-4
JaxRainbowAgent.num_atoms = 21  # not 51
JaxRainbowAgent.replay_scheme = 'uniform'
JaxRainbowAgent.network = @networks.ImpalaNetwork
create_optimizer.learning_rate = %RATE
create_optimizer.eps = \\
    0.0003125
atari_lib.create_atari_environment.game_name = 'Breakout'
Runner.num_iterations = 200
Runner.training_steps = 250_000
ReplayBuffer.max_capacity = 1000
"""


def test_flags_outrank_toml_which_outranks_gin(tmp_path):
    (tmp_path / "a.gin").write_bytes(GIN.replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "a.toml").write_text("seed = 4\nnum_atoms = 11\n[settings]\ngamma = 0.5\n")
    job, (warning,) = configured(
        Job("train", "", ""),
        config=tmp_path / "a.toml",
        gin=[tmp_path / "a.gin"],
        bindings=["JaxRainbowAgent.vmax = 5."],
        assignments=["gamma=0.9"],
    )
    assert (job.agent, job.env, job.steps, job.seed) == ("rainbow", "ALE/Breakout-v5", 50_000_000, 4)
    expected = {
        "num_atoms": 11,
        "gamma": 0.9,
        "vmax": 5,
        "learning_rate": 2.5e-4,
        "optimizer_epsilon": 3.125e-4,
        "replay_capacity": 1000,
        "replay_scheme": "uniform",
        "evaluation_period": 250_000,
    }
    assert validated(job).settings == expected
    assert "JaxRainbowAgent.network" in warning.cause


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("gama=1", "did you mean gamma"),
        ("gamma=2", "0 to 1"),
        ("batch_size=1.5", "whole"),
        ("loss_type=l1", "mse or huber"),
        ("gamma", "NAME=VALUE"),
    ],
)
def test_a_bad_setting_is_named(assignment, said):
    with pytest.raises(UsageError, match=said):
        validated(configured(Job("train", ""), assignments=[assignment])[0])


def test_settings_that_are_no_table_are_named(tmp_path):
    (tmp_path / "run.toml").write_text("settings = 3\n")
    with pytest.raises(UsageError, match="must be a table"):
        configured(Job("train", ""), config=tmp_path / "run.toml")


def test_quantities():
    counts = {"35M": 35_000_000, "1.5k": 1500, "1e6": 10**6, "1,000,000": 10**6, "2_000": 2000}
    assert {text: parse_steps(text, "") for text in counts} == counts
    assert (parse_duration("11h30m", ""), duration(35e6 / 6)) == (41400, "1,620 hours")
    for parse, text in (
        (parse_steps, "0"),
        (parse_steps, "1,5k"),
        (parse_steps, "-3"),
        (parse_duration, "11h30"),
        (parse_duration, "soon"),
    ):
        with pytest.raises(UsageError, match="--flag"):
            parse(text, "--flag")
