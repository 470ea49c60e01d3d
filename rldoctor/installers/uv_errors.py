"""What uv says when it fails, as types. No other module reads its messages."""

import re
from datetime import date

from rldoctor.installers.interface import InstallerError

_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build\s+`(([a-z0-9-]+)(?:==([^`]+)|\s+@\s+[^`]+))`")
_SOURCE_IS_GONE = re.compile(r"Git operation failed|git executable|Distribution not found|Failed to download `[^`]* @ ")
_INDEX_IS_GONE = re.compile(
    r"could not be queried|lack of valid authentication|returned a 40[13]|network (was|is) disabled"
    r"|error sending request|Failed to fetch|HTTP status|Failed to read `--find-links`|Failed to download `"
)
_OUR_FILES = re.compile(r"\S*(?:rldoctor-\w{8}\b|[/\\]\.tmp\w+|sdists-v\d+)\S*")
_BOX_DRAWING = dict.fromkeys(map(ord, "×╰─▶├│"))  # noqa: RUF001
_NAME = re.compile(r"[a-z0-9][a-z0-9-]*")
_ABSENCES = {
    r"(\S+) was not found in the (?:package registry|provided package locations)": "The index has no package named {}.",
    r"there is no version of (\S*[^\s,])": "The index does not have {}.",
    r"(\S+) has no (?:usable )?wheels": "{} has no wheel for this Python and system.",
}


class UvError(InstallerError):
    @property
    def output(self) -> str:
        """What uv printed, without the names of temporary files."""
        return _OUR_FILES.sub("a temporary file", str(self))

    @property
    def reason(self) -> str:
        """The same in one line, without uv's progress and warnings."""
        said = re.sub(r"(?m)^(warning:| *Updat(ing|ed)) .*", "", self.output).strip() or self.output
        return " ".join(said.translate(_BOX_DRAWING).split())[:600]

    @property
    def malformed_release(self) -> str | None:
        """The release, such as gym==0.21.0, whose own description of itself uv refuses."""
        text = " ".join(self.output.translate(_BOX_DRAWING).split())
        in_a_resolve = re.search(r"(\S+) has (?:invalid metadata|an invalid package format)", text)
        found = in_a_resolve or re.search(r"build `(\S+)`.{0,20} Failed to parse metadata", text)
        return found[1] if found else None

    def is_about(self, url: str) -> bool:
        """Say whether it names this address. uv repeats one without its login, its revision or its fragment."""
        without_login = re.sub(r"^[\w+]+://([^/]*@)?", "", url)
        address = re.split(r"[#?]|\.git\b|@(?![^/]*\.[^/]*/)", without_login)[0].rstrip("/")
        return address in "".join(str(self).split())


class TimedOutError(UvError):
    pass


class DiskFullError(UvError):
    pass


class SourceUnavailableError(UvError):
    """A repository, a folder or a file that one requirement names could not be fetched."""


class IndexUnavailableError(UvError):
    """An index is down, or refuses us. That says nothing about any requirement."""

    @property
    def reason(self) -> str:
        """Give the first line that tells of the index, and the last line of all.

        uv lists the causes from the outermost to the innermost, and puts a refusal in a hint after them.
        """
        lines = []
        for line in self.output.splitlines():
            if line.strip() and not line.startswith("warning") and "No solution found" not in line:
                lines.append(re.sub(r"^\W*(error|cause|hint): ", "", line.strip()))
        telling = [line for line in lines if _INDEX_IS_GONE.search(line)]
        first = (telling or lines)[:1]
        last = lines[-1:]
        return ": ".join(dict.fromkeys(first + last))[:400]


class BuildError(UvError):
    """A package has no wheel, and its source did not build."""

    def __init__(self, output: str, name: str, version: str, requirement: str) -> None:
        super().__init__(output)
        self.name = name
        self.requirement = requirement
        self.version = version  # empty for a package that comes from a URL or a folder

    @property
    def last_error(self) -> str:
        """The last line that reads like an error, since what follows it is the tools' own advice."""
        lines = [line.strip() for line in self.output.partition("\nhint:")[0].splitlines() if line.strip()]
        errors = [line for line in lines if re.search(r"(?i)error|exception", line)]
        return (errors or lines or [""])[-1][:300]


class ConflictError(UvError):
    """No set of releases meets the requirements."""

    @property
    def proof(self) -> str:
        """uv's chain of reasons, without its heading and its hints."""
        text = " ".join(self.output.partition("\nhint:")[0].translate(_BOX_DRAWING).split())
        return re.sub(r"^.*?No solution found(?: when resolving dependencies)?:? ?(?:cause: )?", "", text)

    @property
    def packages(self) -> set[str]:
        """Every word of the proof that could be the name of a package."""
        return set(_NAME.findall(self.proof))

    @property
    def dependencies(self) -> list[tuple[str, str]]:
        """Each release in the proof with what it requires, such as ("gym==0.21.0", "numpy>=1.18")."""
        return re.findall(r"(\S+?) depends? on (?!one of)(\S+?)[,.]?(?: |$)", self.proof)

    @property
    def opposed_requests(self) -> list[tuple[str, str]]:
        """The pairs of our own requirements that exclude each other."""
        return re.findall(r"you require (\S+) and (\S+), we can conclude", self.proof)

    @property
    def absences(self) -> list[str]:
        """A plain sentence for each thing that the index lacks."""
        sentences = []
        for pattern, sentence in _ABSENCES.items():
            sentences += [sentence.format(name) for name in re.findall(pattern, self.proof)]
        return sentences

    @property
    def lacks_a_wheel(self) -> bool:
        return "wheel" in str(self)

    @property
    def rests_on_python(self) -> bool:
        """uv names Python where a wheel's tag or a Requires-Python does not fit."""
        return bool(re.search(r"\bPython\b", self.proof))

    @property
    def upload_day(self) -> date | None:
        """When a date has ruled a release out, uv says when that release came."""
        found = re.search(r"published\s+at\s+(\d{4}-\d\d-\d\d)", str(self))
        return date.fromisoformat(found[1]) if found else None


def error_from(output: str) -> UvError:
    own_words = " ".join(output.partition("[std")[0].split())  # a build's own output follows [stdout] or [stderr]
    if "No space left" in output:
        return DiskFullError(output)
    if _SOURCE_IS_GONE.search(own_words):
        return SourceUnavailableError(output)
    if _INDEX_IS_GONE.search(own_words):
        return IndexUnavailableError(output)
    build = _FAILED_BUILD.search(own_words)
    if build:
        requirement, name, version = build.groups()
        return BuildError(output, name, version or "", requirement)
    if "No solution found" in own_words:
        return ConflictError(output)
    return UvError(output)
