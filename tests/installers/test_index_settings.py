"""The user's settings for pip and uv decide where packages come from."""

import os
import socket

import pytest
from support import linux_only
from support.environments import Index

from rldoctor.base.errors import UsageError
from rldoctor.installers.pip_settings import pips_indexes
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import TimedOutError, UvError
from rldoctor.installers.uv_settings import projects_indexes


@pytest.fixture
def private(index, tmp_path):
    """A second index, with the only release of `core`."""
    served = Index(tmp_path / "private")
    served.add("core", "1.0")
    (tmp_path / "wanted.in").write_text("core")
    yield served
    served.close()


def resolves(folder):
    return "core==1.0" in run_uv(["pip", "compile", str(folder / "wanted.in")])


@pytest.mark.parametrize(
    "settings",
    [
        '[[tool.uv.index]]\nurl = "{public}"\n[[tool.uv.index]]\nurl = "{private}"',
        '[[tool.uv.index]]\nname = "ours"\nurl = "{private}"\ndefault = true',
        '[[tool.uv.index]]\nurl = "private/core"\nformat = "flat"',
        '[tool.uv]\nextra-index-url = ["{private}"]',
        '[tool.uv.pip]\nindex-url = "{private}"',
    ],
)
def test_a_project_s_index_is_used(settings, index, private, tmp_path):
    (tmp_path / "pyproject.toml").write_text(settings.format(public=index.url, private=private.url))
    assert resolves(tmp_path)


def test_a_relative_path_in_a_variable_is_taken_from_the_working_folder(private, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_FIND_LINKS", "private/core")
    monkeypatch.setenv("UV_CACHE_DIR", "own cache")
    assert resolves(tmp_path)
    assert (tmp_path / "own cache").is_dir()


def test_indexes_in_no_known_form_are_refused(tmp_path):
    (tmp_path / "uv.toml").write_text('index = "somewhere"')
    with pytest.raises(UsageError, match="not in uv's form"):
        projects_indexes()


@linux_only
@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({}, "http://user.test"),
        ({"PIP_INDEX_URL": ""}, "http://user.test"),
        ({"PIP_INDEX_URL": "http://variable.test"}, "http://variable.test"),
        ({"PIP_CONFIG_FILE": "named.conf"}, "http://named.test"),
        ({"PIP_CONFIG_FILE": os.devnull}, None),
    ],
)
def test_pip_s_settings_rank_as_pip_ranks_them(variables, chosen, tmp_path):
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip/pip.conf").write_text("[install]\nindex-url = http://user.test")
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://environment.test")
    (tmp_path / "named.conf").write_text("[global]\nindex-url = http://named.test")
    assert pips_indexes(str(tmp_path), {"XDG_CONFIG_HOME": str(tmp_path), **variables}).get("UV_INDEX_URL") == chosen


def test_uv_takes_variables_and_a_time_limit(private, tmp_path):
    arguments = ["pip", "compile", str(tmp_path / "wanted.in"), "--no-cache"]
    assert "core==1.0" in run_uv(arguments, variables={"UV_INDEX_URL": private.url})
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TimedOutError):
        run_uv(arguments, variables={"UV_INDEX_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}, timeout=0.3)


@pytest.mark.parametrize("password", ["S3cr/et", "S3cr#et", "S3cr et"])
def test_an_index_with_an_unescaped_password_is_refused_without_showing_it(password, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", f"//me:{password}@"))
    with pytest.raises(UvError, match="%2F") as raised:
        run_uv(["--version"])
    assert "S3cr" not in str(raised.value)


@pytest.mark.uv_messages
def test_a_release_that_spells_its_requirements_in_the_old_way_installs(env, index):
    """omegaconf 2.0.6 and pytorch-lightning 1.5 do, and so the uv that we take must read them."""
    index.add("core", "5.2")
    index.add("agent", "1.0", requires=["core (>=5.1.*)"])
    assert env.install("agent", deps=True).runs("import agent, core")
