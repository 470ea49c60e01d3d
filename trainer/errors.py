"""Failures that the trainer can explain. Their `kind` becomes the id of a finding."""


class TrainerError(Exception):
    kind = "run-failed"


class UsageError(TrainerError):
    """The request cannot be carried out as it was made."""

    kind = "usage"


class NoGpuError(TrainerError):
    kind = "gpu-unavailable"


class SimulatorError(TrainerError):
    kind = "environment-failed"


class HungError(TrainerError):
    kind = "run-hung"


class NotFiniteError(TrainerError):
    """A reward, a loss or a weight is NaN or infinite."""

    kind = "loss-not-finite"


class WrongNumbersError(TrainerError):
    kind = "numbers-wrong"


class NoRoomError(TrainerError):
    kind = "out-of-memory"


class CheckpointError(TrainerError):
    kind = "checkpoint-failed"


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
