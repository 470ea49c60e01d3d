"""The log that `--debug` and RLDOCTOR_DEBUG turn on, so that a bug report about rldoctor can be followed."""

import os
import sys
import time

VARIABLE = "RLDOCTOR_DEBUG"
_STARTED = time.monotonic()


def debug(text: str) -> None:
    """Note a child command or a decision on standard error, without any secret that it holds."""
    if os.environ.get(VARIABLE, "0") not in ("", "0"):
        from rldoctor.base.text.secrets import Censor
        from rldoctor.base.text.wording import printable

        sys.stderr.write(f"rldoctor debug {time.monotonic() - _STARTED:7.2f} s: {printable(Censor().text(text))}\n")
