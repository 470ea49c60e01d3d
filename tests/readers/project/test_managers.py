import pytest

from rldoctor.readers.project.managers import find_manager


@pytest.mark.parametrize(
    ("files", "manager"),
    [
        ({"uv.lock": "", "requirements.txt": ""}, "uv"),
        ({"uv.lock": "", "pyproject.toml": "[tool.poetry]\n"}, "uv"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\n"}, "poetry"),
        ({"pyproject.toml": "[project]\n[tool.pixi.workspace]\n"}, "pixi"),
        ({"Pipfile": ""}, "pipenv"),
        ({"conda_env.yml": "dependencies:\n  - pip\n", "setup.py": ""}, "conda"),
        ({"requirements-gpu.txt": ""}, "pip"),
        ({"pyproject.toml": "[project]\n"}, "pip"),
        ({"pyproject.toml": "[tool.ruff]\n", "setup.cfg": "[flake8]\n", "env.yaml": "gravity: 9.8\n"}, None),
    ],
)
def test_the_manager_is_told_from_the_files(tmp_path, files, manager):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert find_manager(tmp_path) == manager
