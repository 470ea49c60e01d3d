"""Real virtual environments, real wheels made to order, and an index on loopback to serve them."""

import base64
import functools
import hashlib
import http.server
import io
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path
from urllib.parse import quote

from rldoctor.installers.uv import run_uv
from rldoctor.readers.interpreter import find_python


class Environment:
    def __init__(self, folder, python=sys.executable):
        run_uv(["venv", "--no-project", f"--python={python}", str(folder)])
        self.folder, self.python = folder, find_python(str(folder))
        self.site = next(folder.glob("[lL]ib/**/site-packages"))

    def install(self, *requirements, deps=False):
        """One at a time, in order, so that a later one lands on top."""
        for group in [requirements] if deps else [["--no-deps", *_by_name(each)] for each in requirements]:
            run_uv(["pip", "install", f"--python={self.python}", "--link-mode=copy", *map(str, group)])
        return self

    def link(self, *requirements):
        """Install large packages, with their dependencies, as links into uv's cache."""
        run_uv(["pip", "install", f"--python={self.python}", "--link-mode=hardlink", *requirements])
        return self

    def runs(self, code):
        return subprocess.run([self.python, "-B", "-c", code], capture_output=True, check=False).returncode == 0


class Index:
    def __init__(self, folder):
        self.folder, self.refuses = folder, lambda path: False
        self.days = {}
        folder.mkdir()
        index = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                self.send_error(403) if index.refuses(self.path) else super().do_GET()

            def list_directory(self, path):
                """A package's page, with the day of each file that was given one."""
                links = (index.link_to(file) for file in sorted(Path(path).iterdir()))
                page = "\n".join(links).encode()
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.send_header("Content-Length", str(len(page)))
                self.end_headers()
                return io.BytesIO(page)

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def link_to(self, file):
        day = f' data-upload-time="{self.days[file]}T08:00:00Z"' if self.days.get(file) else ""
        return f'<a href="{quote(file.name)}"{day}>{file.name}</a>'

    def add_source(self, name, version, files, day=None):
        """A release that has only a source archive."""
        path = self.folder / name / f"{name}-{version}.tar.gz"
        path.parent.mkdir(exist_ok=True)
        with tarfile.open(path, "w:gz") as archive:
            for member, data in files.items():
                entry = tarfile.TarInfo(f"{name}-{version}/{member}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        self.days[path] = day

    def add(self, name, version, files=None, requires=(), day=None):
        stem = f"{name.replace('-', '_')}-{version}"
        files = files or {f"{name.replace('-', '_')}/__init__.py": f"__version__ = {version!r}\n"}
        metadata = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {r}" for r in requires),
        ]
        members = {
            **{
                path: data.read_bytes()
                if isinstance(data, Path)
                else data
                if isinstance(data, bytes)
                else data.encode()
                for path, data in files.items()
            },
            f"{stem}.dist-info/METADATA": "\n".join([*metadata, ""]).encode(),
            f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        record = "".join(f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in members.items())
        path = self.folder / name / f"{stem}-py3-none-any.whl"
        path.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(path, "w") as wheel:
            for member, data in {**members, f"{stem}.dist-info/RECORD": f"{record}{stem}.dist-info/RECORD,,\n"}.items():
                wheel.writestr(member, data)
        self.days[path] = day
        return path


def _by_name(wheel):
    """A wheel that is installed by its path counts as the user's own copy, which repairs leave alone."""
    if not isinstance(wheel, Path):
        return [wheel]
    return ["--no-index", f"--find-links={wheel.parent.as_uri()}", "==".join(wheel.name.split("-")[:2])]


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
