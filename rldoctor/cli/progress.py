"""A live panel for the trainer's events, on standard error. Without a terminal it is a line now and then."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from rldoctor.cli.output import say
from rldoctor.report.terminal import has_unicode, text
from rldoctor.trainer.events import Episode, Event, Notice, Phase, Progress, Started
from rldoctor.workflows.training.launch import Listener

_PHASES = {
    "numbers": "checking the numbers",
    "learning": "learning a small task",
    "speed": "timing",
    "scaling": "trying more environments",
}
_BARS, _LINE_SECONDS = "▁▂▃▄▅▆▇█", 30


@contextlib.contextmanager
def progress(title: str) -> Iterator[Listener]:
    console = Console(stderr=True, highlight=False)
    state: dict[str, str] = {"phase": "starting"}
    recent: deque[float] = deque(maxlen=40)
    printed = time.monotonic()
    live = Live(console=console, transient=True, refresh_per_second=4) if console.is_terminal else None

    def hear(event: Event) -> None:
        nonlocal printed
        match event:
            case Notice():
                console.print(text(f"rldoctor: {event.text}"))
            case Phase():
                state.clear()
                state["phase"] = f"{event.backend}: {_PHASES.get(event.name, event.name)}"
            case Started():
                state["phase"] = f"{event.agent} on {event.env}"
            case Progress():
                state["figures"] = _figures(event)
            case Episode():
                recent.append(event.score)
                state["returns"] = f"return {event.score:,.1f}  {_sparkline(recent) if has_unicode(console) else ''}"
        if live:
            live.update(Panel(Text("\n").join(map(text, state.values())), title=title, title_align="left"))
        elif isinstance(event, Phase) or time.monotonic() - printed > _LINE_SECONDS:
            printed = time.monotonic()
            say("  ".join(state.values()))

    with live or contextlib.nullcontext():
        yield hear


def _figures(now: Progress) -> str:
    steps = f"{now.steps:,} of {now.total:,} steps" if now.total else f"{now.steps:,} steps"
    forms = ((now.steps_per_second, "{:,.0f} a second"), (now.loss, "loss {:.3g}"), (now.utilisation, "GPU {}%"))
    return "   ".join([steps, *(form.format(value) for value, form in forms if value is not None)])


def _sparkline(values: deque[float]) -> str:
    low, span = min(values), max(values) - min(values) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
