"""Constraints files as local files, wherever pip was told to find them."""

import atexit
import base64
import os
import re
import shutil
import ssl
import tempfile
from functools import cache
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import Request, url2pathname, urlopen

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import MOST_FILE_BYTES, read_text
from rldoctor.base.text.secrets import has_unescaped_password, without_secrets

MOST_FILES = 20
_SECONDS = 30
_INCLUDE = re.compile(r"^[ \t]*(?:-[cr]|--constraint|--requirement)[= \t]*(\S+).*$", re.MULTILINE)


def local_copy(source: str, certificates: str | None = None) -> str:
    """Give the path of a file with the same constraints. It includes no other file by URL."""
    if not _is_url(source):
        path = os.path.expanduser(source)
        if not os.path.isfile(path):
            raise UsageError(f"pip is set to use the constraints in {source}, which does not exist")
        if not any(map(_is_url, _INCLUDE.findall(read_text(Path(path))))):
            return path
        source = Path(path).absolute().as_uri()
    return _gathered(source, certificates)


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http:", "https:", "file:"))


@cache
def _gathered(url: str, certificates: str | None) -> str:
    """Write the file and all that it includes as one, which lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="rldoctor-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    urls = [url]
    texts = []
    for current in urls:  # it grows as includes are found
        if len(urls) > MOST_FILES:
            raise UsageError(f"pip's constraints at {without_secrets(url)} include over {MOST_FILES} files")
        text = _text_at(current, folder / "download", certificates)
        included = [urljoin(current, name) for name in _INCLUDE.findall(text)]
        urls += [address for address in included if address not in urls]
        texts.append(_INCLUDE.sub("", text))
    (folder / "constraints.txt").write_text("\n".join(texts), encoding="utf-8")
    return str(folder / "constraints.txt")


def _text_at(url: str, scratch: Path, certificates: str | None) -> str:
    if has_unescaped_password(url):
        raise UsageError("the address of pip's constraints is malformed; percent-encode its password")
    try:
        parts = urlsplit(url)
        if parts.scheme == "file":
            return read_text(Path(url2pathname(parts.path)))
        request = Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
        if parts.username:
            login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        context = ssl.create_default_context(cafile=certificates) if parts.scheme == "https" else None
        with urlopen(request, timeout=_SECONDS, context=context) as reply:
            scratch.write_bytes(reply.read(MOST_FILE_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        raise UsageError(without_secrets(f"pip's constraints at {url} cannot be fetched: {error}")) from error
    return read_text(scratch)
