"""The judge, on runs that are told to it moment by moment."""

from rldoctor.diagnose.trial.judge import Judge, Moment
from rldoctor.diagnose.trial.records import Counts
from rldoctor.model.failure import Command, Run


def verdict_on(run, earlier=None, limit=660):
    """`run` gives the fields of the moment at each time. This gives the outcome, and when it was known."""
    judge = Judge(Command(("train",), 60, earlier_failure=earlier), limit)
    for quarter in range(1, 4 * limit + 1):
        if verdict := judge.look(Moment(quarter / 4, **run(quarter / 4))):
            return verdict.obstacle or verdict.outcome, quarter / 4
    raise AssertionError("it never decided")


def stepping(time):
    return {"counts": Counts(steps=int(100 * time)), "is_busy": True}


def test_the_clock_stands_while_it_compiles():
    def run(time):
        return {"preparation": "compiling", "is_busy": True} if time <= 200 else stepping(time)

    assert verdict_on(run) == ("training", 260)


def test_compiling_for_ever_proves_nothing():
    assert verdict_on(lambda time: {"preparation": "compiling", "is_busy": True}) == ("time", 660)


def test_a_hang_just_before_the_time_is_up_is_not_training():
    assert verdict_on(lambda time: {"counts": Counts(steps=int(min(time, 58)))})[0] == "stalled"


def test_a_simulator_that_takes_long_for_each_step_is_training():
    assert verdict_on(lambda time: {"counts": Counts(steps=int(time // 25))}) == ("training", 75)


def test_a_process_that_is_caught_polling_now_and_then_is_not_at_work():
    assert verdict_on(lambda time: {"is_busy": time % 2 == 0}) == ("stalled", 60)


def test_a_cure_must_take_more_steps_than_the_failure_did():
    late = Run(["train"], seconds=50, steps=20_000)
    assert verdict_on(stepping, late) == ("training", 250.25)
    assert verdict_on(lambda time: {"counts": Counts(steps=int(time))}, late)[0] == "short-of-failure"


def test_a_cure_that_stays_above_the_failing_line_is_unproven():
    earlier = Run(["train"], seconds=2, working_seconds=1)
    assert verdict_on(lambda time: {"is_busy": True, "is_before_the_failure": True}, earlier)[0] == "short-of-failure"
    assert verdict_on(lambda time: {"is_busy": True}, earlier) == ("running", 60)
