"""Telling the user that a long step is still going."""

import threading
import time
from collections.abc import Callable

_QUIET_SECONDS = 5.0


class Heartbeat:
    """Within a `with` block, it repeats the current step whenever nothing has been said for a few seconds."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._stopped = threading.Event()
        self._began = time.monotonic()
        self._spoke = self._began
        self.step: str | None = None  # None while the user is being asked something

    def __enter__(self) -> "Heartbeat":
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def say(self, text: str) -> None:
        self._spoke = time.monotonic()
        self._say(text)

    def _beat(self) -> None:
        while not self._stopped.wait(0.5):
            if self.step and time.monotonic() - self._spoke >= _QUIET_SECONDS:
                self.say(f"still {self.step} ({time.monotonic() - self._began:.0f} s)")
