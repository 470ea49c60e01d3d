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
    without_html = html.unescape(_TAG.sub("\n", text))
    pasted = without_html.replace("\ufeff", "").replace("\xa0", " ")
    lines = []
    for pasted_line in pasted.splitlines():
        for part in _split(pasted_line):
            if len(part) > _LONGEST_LINE:
                continue
            line = _bare(part)
            if line:
                lines.append(line)
    return lines


def _split(line: str) -> list[str]:
    """Split a pasted line wherever a line of the report must have begun."""
    if "OS: " not in line and "'OS': " not in line:
        return _LINE_START.split(line)
    parts = []
    for string in _PYTHON_STRING_BREAK.split(line):
        parts += _LINE_START.split(string)
    return parts


def _bare(line: str) -> str:
    line = _BULLET.sub("", _MARKUP.sub("", plain(line))).strip()
    return _QUOTED_PAIR.sub(r"\1: \2", line)
