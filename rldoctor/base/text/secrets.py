"""Removing what should not be pasted into a bug report."""

import contextlib
import dataclasses
import getpass
import os
import re
import socket
from collections.abc import Sequence
from typing import Any

# What follows a scheme, up to a space, a double quote or the next address. In JSON, \" is part of it and \n is not.
_ADDRESS = re.compile(r"""(\bgit\+\w+)?://((?:(?!\w{0,12}://)(?:[^\s"\\]|\\[^n\s])){1,2000})""")
_HOST = re.compile(r"(?i)(localhost|([\w-]+\.)+[a-z]{2,}|\d+(\.\d+){3}|\[[\da-f:]+\])(:\d+)?")
_END_OF_HOST = re.compile(r"[/?#\\]")
_SECRETS = [
    (re.compile(r"(?i)((?:token|password|passwd|secret|api[_-]?key|signature|[?&]sig)=)[^\s&\"'`\\]+"), r"\1***"),
    (re.compile(r"(?i)(bearer |authorization['\"]?: ['\"]?(?:basic|token) )[\w.~+/=-]{8,}"), r"\1***"),
    (re.compile(r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_|pypi-|sk-|xox[abp]-|AKIA)(?=[\w-]*[A-Z])[\w-]{16,}"), "***"),
    (re.compile(r"(://[^/\s]+/t/)[\w-]{16,}"), r"\1***"),  # a conda channel's token
    (re.compile(r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+"), r"\1***"),
]
# In commands and in source code, a secret is known by the name that it is given.
_SECRET_NAME = (
    r"(?i:[\w.-]{0,40}?(?:token|password|passwd|secret|credentials?|webhook(?:[_-]?url)?"
    r"|(?:api|access|private|secret|auth|wandb|comet|license)[_-]?key(?:[_-]?id)?))|[A-Z][A-Z0-9_]{0,40}_(?:KEY|PASS|PWD)"
)
_WORDS = r"(?:obs|state|action|reward|image|pixel)[a-z]*(?:_[a-z]+|_\d\d?)*"  # what the keys of RL's dictionaries are
_SECRET_FLAG = re.compile(rf"--?(?:{_SECRET_NAME})")
_SECRET_VARIABLE = re.compile(_SECRET_NAME)
_NAMED_SECRETS = [
    re.compile(rf"""((?<![\w-])--?(?:{_SECRET_NAME})[ =]+['"]*)(?!-|\d{{1,6}}\b)[^\s'"`]+"""),
    re.compile(rf"""((?<![\w.-])(?:{_SECRET_NAME})=)[^\s'"`&),]+"""),
    re.compile(rf"""((?<![\w.-])(?:{_SECRET_NAME})['"]?\]?(?:: str)? ?[=:,] ?b?['"])(?!{_WORDS}['"])[^'"\n]{{4,}}"""),
    re.compile(rf"""((?<![\w.-])(?:{_SECRET_NAME}): )(?=\S*\d)[\w+/=.-]{{12,}}"""),  # as YAML writes it
    re.compile(rf"""((?:\bkey ?= ?|\blogin\()['"]|--key[ =]|\blogin )(?=[^'"\s]*\d)(?!{_WORDS}\b)[\w+/=-]{{16,}}"""),
]
_MAY_HOLD_ONE = re.compile(r"(?i)token|pass|pwd|secret|credential|webhook|key|login")
_LEAST_SECRET_LENGTH = 8
_told_to_us: set[str] = set()
_HOME = re.compile(r"(/home/|/Users/|\\Users\\+)[^/\\\s\"':]+")
_TOO_COMMON = {"root", "user", "admin", "ubuntu", "localhost", "python", "torch", "cuda", "nvidia", "conda", "linux"}


def without_secrets(text: str) -> str:
    text = _ADDRESS.sub(_masked, text)
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text


def remember_secrets_in(words: Sequence[str]) -> None:
    """A program may print what its command gave it, with nothing beside it to show that it is secret."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        if _SECRET_FLAG.fullmatch(name) or (equals and _SECRET_VARIABLE.fullmatch(name)):
            _told_to_us.add(value if equals else following)
        elif name in ("--key", "login") and re.fullmatch(r"[\da-f]{32,}", value or following):
            _told_to_us.add(value or following)


class Censor:
    """It makes text fit for a report: without what looks like a secret, and without the values known to be one."""

    def __init__(self) -> None:
        values = {value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)} | _told_to_us
        self._known = sorted(filter(_is_distinctive, values), key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, "***")
        if _MAY_HOLD_ONE.search(text):
            for pattern in _NAMED_SECRETS:
                text = pattern.sub(r"\1***", text)
        return without_secrets(text)

    def everything_in(self, value: Any) -> Any:
        """Give a copy of text, or of records, lists and dictionaries, in which all text is censored."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {key: self.everything_in(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            items = []
            for earlier, item in zip([None, *value], value, strict=False):
                follows_a_flag = isinstance(earlier, str) and isinstance(item, str) and _SECRET_FLAG.fullmatch(earlier)
                items.append("***" if follows_a_flag else self.everything_in(item))
            return type(value)(items)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            return dataclasses.replace(value, **{name: self.everything_in(getattr(value, name)) for name in names})
        return value


def _is_distinctive(value: str) -> bool:
    """A plain word, a number or a path would be struck out wherever else it stands."""
    is_plain = re.fullmatch(r"[a-z_-]+|[\d.]+", value) or os.path.isabs(value)
    return len(value) >= _LEAST_SECRET_LENGTH and not is_plain


def has_unescaped_password(addresses: str) -> bool:
    """Whether a parser would cut one of these addresses short inside its password."""
    for found in _ADDRESS.finditer(addresses):
        credentials, first_part = _credentials(found), _END_OF_HOST.split(found[2])[0]
        cut_at_a_space = not credentials and re.fullmatch(r"[^:\[]+:\d*[^\d,].*", first_part)
        if _END_OF_HOST.search(credentials) or cut_at_a_space:
            return True
    return False


def _masked(address: re.Match[str]) -> str:
    credentials = _credentials(address)
    if credentials == "git":  # every host of repositories has this one user for SSH
        return address[0]
    return f"{address[1] or ''}://***{address[2].removeprefix(credentials)}" if credentials else address[0]


def _credentials(address: re.Match[str]) -> str:
    """All before the last @, unless that one is plainly in the path, as in github.com/a/b@v1."""
    before, _, after = address[2].rpartition("@")
    first_part = _END_OF_HOST.split(address[2])[0]
    user, _, host = first_part.rpartition("@")
    if user:
        return user if address[1] and _HOST.fullmatch(host) else before
    if not first_part or re.fullmatch("[A-Za-z]:", first_part) or (":" in first_part and _HOST.fullmatch(first_part)):
        return ""  # a local file, or a host with its port
    is_token = not _HOST.fullmatch(first_part) and _HOST.match(after)
    return before if is_token or ":" in _END_OF_HOST.split(before)[0] else ""


def anonymous(text: str) -> str:
    """Also without user and host names."""
    text = _HOME.sub(r"\1USER", without_secrets(text))
    names = {socket.gethostname(): "HOST", socket.gethostname().partition(".")[0]: "HOST"}
    with contextlib.suppress(KeyError, OSError, ImportError):
        names[getpass.getuser()] = "USER"
    for name, replacement in names.items():
        if len(name) > 2 and name.lower() not in _TOO_COMMON:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", replacement, text)
    return text
