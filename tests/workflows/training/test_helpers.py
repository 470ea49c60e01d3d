import shutil

import pytest

from rldoctor.base.errors import UsageError
from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.workflows.training.helpers import ALE, GYMNASIUM, helper_folders


def folders_for(env, *wanted):
    return helper_folders(examine(str(env.python), Criteria(static=True)).snapshot, wanted, lambda text: None)


@pytest.fixture(autouse=True)
def offline(index, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_a_folder_of_helpers_needs_no_network_and_wheels_supply_the_rest(env, index, tmp_path, monkeypatch):
    (tmp_path / "given/gymnasium").mkdir(parents=True)
    (tmp_path / "given/gymnasium/__init__.py").touch()
    monkeypatch.setenv("RLDOCTOR_HELPERS", "given")
    assert folders_for(env, GYMNASIUM) == [str(tmp_path / "given")]
    with pytest.raises(UsageError, match=r"cannot fetch ale-py>=0\.10\.1;"):
        folders_for(env, GYMNASIUM, ALE)

    (tmp_path / "wheels").mkdir()
    shutil.copy(index.add("ale-py", "0.12.1", {"ale_py/__init__.py": ""}), tmp_path / "wheels")
    monkeypatch.setenv("UV_FIND_LINKS", "wheels")
    given, fetched = folders_for(env, GYMNASIUM, ALE)
    assert given == str(tmp_path / "given")
    assert (tmp_path / fetched / "ale_py/__init__.py").exists()


def test_a_folder_of_helpers_that_is_not_there_is_named(env, monkeypatch):
    monkeypatch.setenv("RLDOCTOR_HELPERS", "nowhere")
    with pytest.raises(UsageError, match="RLDOCTOR_HELPERS names nowhere"):
        folders_for(env, GYMNASIUM)
