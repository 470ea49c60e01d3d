"""The counts of this process.

Wrappers of the user's own classes hold these objects, and cloudpickle sends such a class whole to a worker or into a
checkpoint. So each is pickled as an expression that gives the reading process's own, or a spare where no observer is.
"""

import _thread

_OWN_OR_SPARE = "getattr(__import__('sys').modules.get('_rldoctor_observer.tally'), {!r}, None) or {}"


class Counts:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.steps = 0
        self.vector_steps = 0  # those of the steps that were taken through a vector environment
        self.updates = 0  # an optimiser's steps, and calls of compiled functions that take a gradient
        self.gradients = 0  # backward passes, which stand in for updates where no optimiser is seen
        self.compiled_calls = 0  # calls of any jitted function or graph
        self.compilations = 0
        self.updating_at_step = None  # type: int | None  # the count of steps when an update was seen unfinished
        self.parameters = 0  # of the networks that are being trained
        self.device = None  # type: str | None
        # The clock is time.perf_counter.
        self.first_step_began = self.last_step_ended = 0.0
        self.environment_seconds = 0.0  # this includes what an environment draws as it steps
        self.rendering_seconds = self.rendering_in_steps_seconds = 0.0
        self.frames = 0
        self.has_window = False
        self.next_look = 0  # at this count of steps, `Inside.look` is called

    def __reduce__(self) -> "tuple[object, ...]":
        spare = "__import__('types').SimpleNamespace(**{!r})".format(vars(Counts()))
        return eval, (_OWN_OR_SPARE.format("counts", spare),)


class Inside(_thread._local):
    """What this thread is in the middle of. Only the outermost call counts, however many wrappers lie within it."""

    environment = False
    rendering = False
    optimiser = False
    compiled_function = None  # type: object
    last_update = None  # type: object  # an array that is ready when this thread's last update in JAX is

    def look(self) -> None:
        """The profiler puts its own function here."""
        counts.next_look = 1 << 62

    def __reduce__(self) -> "tuple[object, ...]":
        spare = "__import__('types').SimpleNamespace(environment=False, rendering=False, optimiser=False, look=int)"
        return eval, (_OWN_OR_SPARE.format("inside", spare),)


counts = Counts()
inside = Inside()
