import json
import subprocess
import sys

import pytest
import yaml
from support import ROOT, report, rldoctor

from rldoctor.installers.uv import executable

GRID = (
    '[matrix]\npython = ["3.11"]\ntorch = ["2.6", "2.14.1"]\ngpu = ["T4", "GTX 1080 Ti"]\ndriver = '
    '["580.65.06"]\nplatform = ["linux"]\n'
)


def statuses(*arguments, **options):
    return [cell["status"] for cell in report("matrix", *arguments, **options)["cells"]]


def test_list_and_export(tmp_path):
    (tmp_path / "m.toml").write_text(GRID)
    assert statuses("list", "m.toml", status=0) == ["passed", "passed", "passed", "failed"]
    github = json.loads(rldoctor("matrix", "export", "m.toml").stdout)["include"]
    gitlab = yaml.safe_load(rldoctor("matrix", "export", "m.toml", "--format", "gitlab").stdout)[".rldoctor-matrix"]
    assert (
        [cell["requirements"] for cell in github]
        == [cell["REQUIREMENTS"] for cell in gitlab["parallel"]["matrix"]]
        == ["torch==2.6.0"] * 2 + ["torch==2.14.1"]
    )


def test_the_cuda_axis_picks_the_build(tmp_path):
    (tmp_path / "m.toml").write_text(GRID.replace('"2.6", ', "").replace('"T4", ', "") + 'cuda = ["12.6", "cu130"]')
    assert statuses("list", "m.toml") == ["passed", "failed"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[matrix]\npython = [3.10]", "strings"),
        ("a = 1", "[matrix]"),
        ("format = 2", "format 2"),
        ('format = "1"', "without quotes"),
        ('[matrix]\n"-e" = ["1"]', "not a package"),
    ],
)
def test_a_bad_file_is_one_line(tmp_path, text, said):
    (tmp_path / "m.toml").write_text(text)
    done = rldoctor("matrix", "list", "m.toml")
    assert (done.returncode, said in done.stderr) == (2, True)


def test_run_tests_shards_resumes_skips_and_cleans_up(tmp_path, index, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    index.add("core", "1.0.0"), index.add("core", "2.0.0")
    (tmp_path / "m.toml").write_text(
        f'[matrix]\nplatform = ["{sys.platform}", '
        f'"{"linux" if sys.platform == "win32" else "windows"}"]\ncore = ["1.0.0", "2.0.0", "9.0.0"]'
    )
    test = ("--", "python", "-c", "import core; assert core.__version__ < '2'")

    def run(*flags):
        return [
            cell["status"]
            for cell in json.loads(rldoctor("matrix", "run", "m.toml", "--format=json", *flags, *test).stdout)["cells"]
        ]

    assert statuses("list", "m.toml", "--offline") == ["unknown"] * 6
    assert statuses("list", "m.toml") == ["passed", "passed", "failed"] * 2
    assert run("--shard", "1/2") == ["passed", "failed", "skipped"]
    index.refuses = lambda path: True
    assert run("--resume")[0] == "passed"
    assert [path for path in (tmp_path / "cache/rldoctor/matrix").iterdir() if path.is_dir()] == []


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the matrix is for Python 3.11")
def test_real_installs_agree_with_the_tables():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/compare_matrix.py", ROOT / "matrices/tables-small.toml"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.strip() == "8 of 8 cells agree; 5 fail", done.stdout + done.stderr


def test_a_test_command_that_starts_with_uv_runs_in_the_cell(tmp_path, index):
    index.add("core", "1.0.0")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\n')
    (tmp_path / "m.toml").write_text('[matrix]\ncore = ["1.0.0"]')
    done = rldoctor("matrix", "run", "m.toml", "--", executable(), "run", "python", "-c", "import core")
    assert (done.returncode, (tmp_path / ".venv").exists()) == (0, False), done.stdout
