import json
from pathlib import Path

import pytest
from packaging.specifiers import InvalidSpecifier

from rldoctor.base.errors import UsageError
from rldoctor.model.markers import marker_environment
from rldoctor.model.requirements import allows
from rldoctor.readers.specs.reading import read_spec


def read(files):
    """Writes the files and reads the first."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_spec(Path(next(iter(files))))


def installed(spec, python="3.11.7", platform="linux"):
    markers = marker_environment(python, platform, "x86_64")
    return sorted(str(pin) for pin in spec.needed if pin.applies(markers))


UV_LOCK = """version = 1
[[package]]
name = "gym"
version = "0.26.2"
dependencies = [{ name = "colorama", marker = "sys_platform == 'win32'" }]
[[package]]
name = "app"
version = "0.1.0"
source = { editable = "." }
dependencies = [{ name = "gym" }]
[package.dev-dependencies]
dev = [{ name = "pytest" }]
[[package]]
name = "colorama"
version = "0.4.6"
[[package]]
name = "pytest"
version = "8.0.0"
"""
# Each asks for gym 0.26.2 on the line given, and for anything else only in a group or on another machine.
FORMATS = [
    ("requirements.txt", "# pins\ngym==0.26.2 --hash=sha256:ab\ncolorama; os_name == 'nt'\n", 2),
    ("setup.py", "import setuptools\nA = ['gym==0.26.2']\nsetuptools.setup(install_requires=A, extras_require={'t': ['pytest']})\n", 2),
    ("setup.cfg", "[options]\ninstall_requires =\n    gym==0.26.2  # old\n[options.extras_require]\ntest = pytest\n", 3),
    ("Pipfile", '[packages]\ngym = "==0.26.2"\nwmi = {version = "*", os_name = "== \'nt\'"}\n[dev-packages]\npytest = "*"\n', 2),
    ("Pipfile.lock", json.dumps({"default": {"gym": {"version": "==0.26.2"}}, "develop": {"pytest": {}}}, indent=1), 3),
    ("pixi.toml", '[dependencies]\npython = "3.11.*"\ngym = "==0.26.2"\n[feature.test.dependencies]\npytest = "*"\n[target.win-64.dependencies]\nvc = "*"\n', 3),
    ("pylock.toml", 'lock-version = "1.0"\n[[packages]]\nname = "gym"\nversion = "0.26.2"\n[[packages]]\nname = "pytest"\nmarker = "\'dev\' in dependency_groups"\n', 3),
    ("pyproject.toml", '[project]\ndependencies = ["gym==0.26.2"]\n[dependency-groups]\ndev = ["pytest"]\n', 2),
    ("pyproject.toml", '[tool.poetry.dependencies]\ngym = [\n{version = "0.26.2", python = "^3.10"},\n{version = "0.21", python = "<3.10"}]\nray = {version = "*", optional = true}\n', 2),
    ("poetry.lock", '[[package]]\nname = "gym"\nversion = "0.26.2"\n[package.dependencies]\nwmi = {version = "*", markers = "os_name == \'nt\'"}\n[[package]]\nname = "wmi"\nversion = "1"\n[[package]]\nname = "pytest"\nversion = "8"\ncategory = "dev"\n', 2),
    ("uv.lock", UV_LOCK, 3),
    ("environment.yml", "dependencies:\n  - gym=0.21.0\n  - pip:\n    - gym==0.26.2\n", 4),
    ("export.txt", "# platform: linux-64\ngym=0.26.2=pypi_0\npython=3.11.5=h955ad1f_0\n", 2),
    ("list.txt", "# packages in environment at /opt/conda:\ngym     0.26.2    py311_0    conda-forge\n", 2),
    ("explicit.txt", "@EXPLICIT\nhttps://channel.test/linux-64/gym-0.26.2-py311h38be061_0.conda#ab12\n", 2),
    ("Dockerfile", "FROM python:3.11\nRUN pip install six \\\n\n  # why\n  gym==0.26.2 && pip uninstall -y six\n", 5),
    ("install.sh", "#!/bin/bash\nV=0.26.2\npython3 -m pip install -qU \\\n  gym==$V\n", 4),
]  # fmt: skip
SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(("name", "text", "line"), FORMATS, ids=[each[0] for each in FORMATS])
def test_every_format_reads_alike_however_it_is_saved(name, text, line, saved):
    spec = read({name: SAVED_AS[saved](text)})
    assert (installed(spec), spec.unread) == (["gym==0.26.2"], [])
    assert next(pin for pin in spec.pins if pin.version == "0.26.2").location.line == line


def test_a_lock_file_is_a_graph_with_markers_and_groups():
    spec = read({"uv.lock": UV_LOCK})
    assert installed(spec, platform="win32") == ["colorama==0.4.6", "gym==0.26.2"]
    assert [pin.name for pin in spec.pins if pin.group == "dev"] == ["pytest"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("numpy=1.26", "numpy==1.26.*"),
        ("numpy=1.26.4=py311_0", "numpy==1.26.4"),
        ("numpy==1.26.4=py311_0", "numpy==1.26.4"),
        ("numpy 1.26.* py311*", "numpy==1.26.*"),
        ("conda-forge::numpy >= 1.2, <2", "numpy<2,>=1.2"),
        ("numpy~=2.1.0", "numpy~=2.1.0"),
        ("numpy=1.25|1.26", "numpy==1.26.*"),
        ("numpy[version='>=1.2,<2', build=py*]", "numpy<2,>=1.2"),
        ("jaxlib=*=*cuda*", "jaxlib"),
        ("pytorch", "torch"),
        ("jpeg=9e=h5eee18b_1", "jpeg"),
    ],
)
def test_condas_requirements(written, expected):
    [pin] = read({"environment.yml": f'dependencies:\n  - "{written}"'}).pins
    assert (str(pin), pin.conda, pin.match_spec) == (expected, True, written)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("^0.0.3", "<0.0.4,>=0.0.3"),
        ("~1.2", "<1.3,>=1.2"),
        ("1.0 || 1.2", "<=1.2,>=1.0"),
        ("*", ""),
        ("!=1.2", "!=1.2"),
    ],
)
def test_poetrys_constraints(written, expected):
    [pin] = read({"pyproject.toml": f'[tool.poetry.dependencies]\na = "{written}"'}).pins
    assert pin.specifier == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "torch==2.6.0 --index-url ADDRESS"),
        ("r.txt", "torch==2.6.0\n-f ADDRESS/torch_stable.html"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = {version = "2.6.0", source = "t"}\n[[tool.poetry.source]]\nname = "t"\nurl = "ADDRESS"\npriority = "explicit"'),
        ("pyproject.toml", '[project]\ndependencies = ["torch"]\n[tool.uv.sources]\ntorch = {index = "t"}\n[[tool.uv.index]]\nname = "t"\nurl = "ADDRESS"\nexplicit = true'),
        ("Pipfile", '[[source]]\nname = "t"\nurl = "ADDRESS"\n[packages]\ntorch = {version = "*", index = "t"}'),
        ("Dockerfile", "FROM python:3.11\nENV PIP_EXTRA_INDEX_URL=ADDRESS\nRUN pip install torch"),
        ("Dockerfile", "FROM python:3.11\nRUN uv pip install --torch-backend=cu124 torch"),
        ("environment.yml", "dependencies: [pytorch, pytorch-cuda=12.4]"),
    ],
)  # fmt: skip
def test_an_index_decides_the_build(name, text):
    assert read({name: text.replace("ADDRESS", "https://mirror.test/whl/cu124")}).pins[0].variant == "cu124"


def test_a_uv_source_with_a_marker_leaves_pypi_for_other_machines():
    text = '[project]\ndependencies = ["torch"]\n[tool.uv.sources]\ntorch = {url = "https://a.test/t.zip", marker = "os_name == \'nt\'"}'
    spec = read({"pyproject.toml": text})
    assert [(pin.url, pin.marker) for pin in spec.pins] == [(True, "os_name == 'nt'"), (False, 'os_name != "nt"')]


@pytest.mark.parametrize(
    ("line", "name", "source"),
    [
        ("git+https://host.test/o/D4RL.git@v1", "d4rl", "git+https://host.test/o/D4RL.git@v1"),
        ("-e git+https://host.test/o/r@ab#egg=mjrl", "mjrl", "git+https://host.test/o/r@ab#egg=mjrl"),
        ("gym @ https://host.test/a.zip ; os_name == 'posix'", "gym", "gym @ https://host.test/a.zip"),
        ("./wheels/torch-2.6.0-cp311-none-any.whl", "torch", "./wheels/torch-2.6.0-cp311-none-any.whl"),
    ],
)
def test_a_source_is_kept_as_written(line, name, source):
    [pin] = read({"r.txt": line}).pins
    assert (pin.name, pin.source, pin.url) == (name, source, True)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[project]\ndynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies = {file = ["r.txt"]}'},
        {"setup.cfg": "[options]\ninstall_requires = file: r.txt"},
        {"setup.py": "with open(os.path.join(here, 'r.txt')) as f:\n    r = f.read().splitlines()\nsetup(install_requires=r)"},
        {"setup.py": "def needs():\n    return [x for x in open('r.txt')]\nsetup(**dict(install_requires=needs()))"},
        {"pyproject.toml": "[tool.ruff]", "setup.py": "setup(install_requires=read('r.txt'))"},
    ],
)  # fmt: skip
def test_dependencies_that_are_kept_in_another_file(files):
    assert installed(read({**files, "r.txt": "gym==0.26.2"})) == ["gym==0.26.2"]


def test_a_local_project_brings_its_requirements_and_the_extras_asked_for():
    project = '[project]\nname = "App"\ndependencies = ["gym"]\n[project.optional-dependencies]\nall = ["app[rl]"]\nrl = ["ray"]\ndocs = ["sphinx"]'
    assert installed(read({"r.txt": "-e .[all]", "pyproject.toml": project})) == ["app[all]", "gym", "ray"]


def test_a_setup_script_is_not_run_and_what_it_computes_is_not_guessed():
    script = "open('ran', 'w')\nr = ['gym']\nif has_gpu():\n    r.append('cupy')\nsetup(install_requires=r + [pick()])"
    spec = read({"setup.py": script})
    assert (installed(spec), [where.line for where, _ in spec.unread]) == (["gym"], [4, 5])
    assert not Path("ran").exists()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)) + "dependencies: *a40"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("environment.yml", BOMB, "aliases"),
        ("environment.yml", "dependencies: &a [*a]", "aliases"),
        ("Cargo.toml", '[package]\nname = "x"', "not a Python project"),
        ("Pipfile", "packages = 3", "layout"),
        ("Pipfile.lock", "{", "JSON"),
        ("setup.py", "print 'old'", "line 1"),
        ("train.py", "import gym", "does not call setup"),
        ("setup.py", "a = ['x']\n" + "a = a + a\n" * 40 + "setup(install_requires=a)", "limit"),
        ("setup.cfg", "install_requires", "setup.cfg"),
        ("r.txt", "numpy==" + "1" * 200, "r.txt:1"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_file_is_refused_with_its_cause(name, text, said):
    with pytest.raises(UsageError, match=said):
        read({name: text})


@pytest.mark.parametrize("stated", ["^3.8", "3.8 or later", ">=three"])
def test_a_range_of_pythons_that_cannot_be_read_is_reported(stated):
    spec = read({"pyproject.toml": f'[project]\nname = "app"\nrequires-python = "{stated}"\n'})
    assert spec.python is None
    assert [text for _, text in spec.unread] == [f"Python {stated}"]


def test_a_range_that_cannot_be_read_allows_nothing_by_accident():
    assert not allows(">=3.6.*", "3.5")  # old wheels have this spelling, which installers take
    with pytest.raises(InvalidSpecifier):
        allows("^1.20", "2.2.0")


@pytest.mark.parametrize(("line", "unread"), [("-e .[atari]", ["find()"]), ("-e .[all]", ["find()"]), ("-e .", [])])
def test_an_extra_that_only_running_would_give_is_reported_where_it_is_asked_for(line, unread):
    script = "from setuptools import setup\nsetup(name='app', extras_require={'atari': find(), 'all': ['app[atari]']})"
    spec = read({"requirements.txt": line, "setup.py": script})
    assert [text for _, text in spec.unread] == unread
