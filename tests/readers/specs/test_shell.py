from pathlib import Path

import pytest

from rldoctor.readers.specs.reading import read_spec
from rldoctor.readers.specs.shell import read_install_lines


def pins(spec):
    return sorted(map(str, spec.pins))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("$ pip install 'a>=1' \"b[x]==2\"\n(rl) $ sudo -H pip3 install c\n!pip install d", ["a>=1", "b[x]==2", "c", "d"]),
        ("pip install a>=1 b 2>&1 | tee log", ["a", "b"]),
        ("bash -lc 'conda run -n rl python -m pip install a==1'", ["a==1"]),
        ("pip install a==1; pip install a b; pip install 'a>=1'", ["a==1", "b"]),
        ("pip install a==1; pip install -U a", ["a"]),
        ("pip install a==1 b && pip uninstall -y b && pip install a==2", ["a==2"]),
        ("pip install a==1 || pip install a==2", ["a==1"]),
        ('P="a b==${V:-2}"; pip install $P', ["a", "b==2"]),
        ("for p in a b; do uv pip install $p; done", ["a", "b"]),
        ('G=0; if [ "$G" = 1 ]; then pip install a; else pip install b; fi', ["b"]),
        ("echo pip install a  # pip install b", []),
        ("true && " * 3000 + "pip install a", ["a"]),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_commands_mean_what_they_do_to_a_shell(script, expected):
    spec = read_install_lines(script, Path("README.md"))
    assert (pins(spec), spec.unread) == (expected, [])


@pytest.mark.parametrize(
    "line",
    [
        "pip install a==$UNSET",
        "pip install $(cat list)",
        "pip install -r absent.txt",
        "cat list | xargs -n1 pip install",
        "if nvidia-smi; then pip install a; fi",
        "poetry install",
    ],
)
def test_what_is_not_understood_is_reported_with_its_line(line):
    spec = read_install_lines(f"set -e\n{line}\n", Path("install.sh"))
    assert (spec.pins, [where.line for where, _ in spec.unread]) == ([], [2])


def test_conda_and_system_packages():
    script = "conda create -n rl python=3.8 numpy=1.23 -c conda-forge -y\nsudo apt-get -qq install -y swig libgl1=1.4"
    spec = read_install_lines(script, Path("README.md"))
    assert (spec.python, pins(spec), spec.channels) == ("3.8", ["numpy==1.23.*"], ["conda-forge"])
    assert spec.system_packages == ["swig", "libgl1"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("WORKDIR /app\nCOPY . .\nRUN pip install -e .", ["app", "gym"]),
        ("COPY . /app\nRUN git clone URL /other && cd /other && pip install .", ["local-project"]),
        ("COPY r*.txt /tmp/\nRUN pip install -Ur /tmp/r.txt", ["ray"]),
        ("RUN --mount=type=bind,source=r.txt,target=/r \\\n  pip install -r /r", ["ray"]),
        ('RUN ["/bin/bash", "-c", "pip install a"]', ["a"]),
        ("RUN bash <<EOF\npip install a\nEOF\nRUN pip install b", ["a", "b"]),
        ('ENV V=/v\nRUN python -m venv "$V" && $V/bin/pip install a\nFROM python:3.11\nCOPY --from=0 /v /v', ["a"]),
        ("RUN python -m venv /v && /v/bin/pip install a\nFROM python:3.11-slim\nCOPY --from=0 /v /v", ["a"]),
        ("RUN pip install a\nFROM nginx\nCOPY --from=0 /site /www", []),
    ],
)
def test_a_dockerfile_follows_its_copies_and_stages(body, expected):
    Path("setup.py").write_text("setup(name='app', install_requires=['gym'])")
    Path("r.txt").write_text("ray")
    Path("docker").mkdir()
    Path("docker/Dockerfile").write_text(f"FROM python:3.11\n{body}\n")
    spec = read_spec(Path("docker/Dockerfile"))
    assert (pins(spec), spec.unread) == (expected, [])


def test_compose_gives_the_arguments_and_the_target():
    Path("Dockerfile").write_text("ARG V=1\nFROM python:3.11 AS rl\nARG V\nRUN pip install a==$V\nFROM nginx\n")
    Path("compose.yml").write_text("services:\n  rl:\n    build: {context: ., target: rl, args: [V=2]}\n")
    assert pins(read_spec(Path("compose.yml")).services[0].spec) == ["a==2"]


def test_the_python_of_an_image_is_the_one_that_apt_installs():
    Path("Dockerfile").write_text("FROM nvidia/cuda:11.8.0-base-ubuntu20.04\nRUN apt-get install -y python3-pip\n")
    assert read_spec(Path("Dockerfile")).python == "3.8"
