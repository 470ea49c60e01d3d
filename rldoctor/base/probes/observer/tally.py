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
        self.device = None  # type: str | None

    def __reduce__(self) -> "tuple[object, ...]":
        spare = "__import__('types').SimpleNamespace(**{!r})".format(vars(Counts()))
        return eval, (_OWN_OR_SPARE.format("counts", spare),)


class Inside(_thread._local):
    """What this thread is in the middle of. Only the outermost call counts, however many wrappers lie within it."""

    environment = False
    optimiser = False
    compiled_function = None  # type: object

    def __reduce__(self) -> "tuple[object, ...]":
        spare = "__import__('types').SimpleNamespace(environment=False, optimiser=False)"
        return eval, (_OWN_OR_SPARE.format("inside", spare),)


counts = Counts()
inside = Inside()
