"""A report's own lines, freed of the Markdown, the quoting and the prose in which they were pasted."""

import html
import re

from rldoctor.readers.failures.logs import plain

_LONGEST_LINE = 2000
_TAG = re.compile(r"</?(?:br|p|pre|code|details|summary|li|ul|div|b|strong)\b[^<>\n]{0,80}>", re.IGNORECASE)
# Where a line must have begun, for reports that lost their line ends or follow a logger's prefix.
_LINE_START = re.compile(
    r"(?=\[(?:pip3?|conda)\] )|(?<![\w.])(?=(?:PyTorch version|Is debug build|(?:CUDA|ROCM) used to build PyTorch|OS"
    r"|GCC version|Python (?:version|platform)|Is CUDA available|CUDA runtime version|GPU models and configuration"
    r"|GPU \d{1,2}|Nvidia driver version|cuDNN version|Versions of relevant libraries|jaxlib|process_count"
    r"|Stable-Baselines3|GPU Enabled|Numpy): )|(?=jax\.devices \(\d)"
    r"| - (?=(?:Python|PyTorch|Cloudpickle|Gymnasium|OpenAI Gym|Gym): )"
)
_PYTHON_STRING_BREAK = re.compile(r"\\n|(?<='), (?=')")  # Stable-Baselines3 returns its report as a dict and a string
_QUOTED_PAIR = re.compile(r"^[({]*'([\w -]+)': '(.*?)'[})]*$")
_MARKUP = re.compile(r"\*\*|`+|\\(?=[\\`*_\[\]<>|&~#@!$])")
_BULLET = re.compile(r"^(?:[-*+•>]+ |#{1,6} |>)+| -$")


def report_lines(text: str) -> list[str]:
    """Return the lines that are not blank, each with single spaces between its words."""
    pasted = html.unescape(_TAG.sub("\n", text)).replace("\ufeff", "").replace("\xa0", " ").splitlines()
    parts = (part for line in pasted for part in _split(line))
    return [line for part in parts if len(part) <= _LONGEST_LINE and (line := _bare(part))]


def _split(line: str) -> list[str]:
    strings = _PYTHON_STRING_BREAK.split(line) if "OS: " in line or "'OS': " in line else [line]
    return [part for string in strings for part in _LINE_START.split(string)]


def _bare(line: str) -> str:
    line = _BULLET.sub("", _MARKUP.sub("", plain(line))).strip()
    return _QUOTED_PAIR.sub(r"\1: \2", line)
