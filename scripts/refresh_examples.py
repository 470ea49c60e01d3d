"""Run tests, and keep a finding of each id that they give, as an example for the manual's page of findings.

    python scripts/refresh_examples.py [TESTS...] && python scripts/findings_page.py > docs/findings.md

The tests build faulty environments and run the real rules on them. An id that they do not give keeps its old example.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from rldoctor.model.findings import Finding
from rldoctor.registry.catalogue import meanings

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "scripts" / "finding_examples.json"
USUAL_TESTS = ["tests/diagnose/rules", "tests/readers/pasted/test_judging.py"]
LOCAL_PATHS = (tempfile.gettempdir(), str(ROOT), str(Path.home()))


class Recorder:
    """This pytest plug-in sees every finding that is made while a test runs."""

    def __init__(self) -> None:
        self.examples: dict[str, Finding] = {}
        self._from_own_test: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        made: list[Finding] = []
        initialise = Finding.__init__

        def recording(finding: Finding, *arguments: object, **fields: object) -> None:
            initialise(finding, *arguments, **fields)
            if sys._getframe(1).f_code.co_filename != str(item.path):  # a test's own finding is no example
                made.append(finding)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Finding, "__init__", recording)
            yield
        for finding in reversed(made):  # the last copy is the one with its commands filled in
            self._consider(finding, item.name)

    def _consider(self, finding: Finding, test: str) -> None:
        """A test that is named after the id shows it best. Otherwise the first that gives it will do."""
        id = finding.id
        if id not in meanings() or id in self._from_own_test or any(path in repr(finding) for path in LOCAL_PATHS):
            return
        if f"[{id}]" in test:
            self._from_own_test.add(id)
        if id in self._from_own_test or id not in self.examples:
            self.examples[id] = finding


def main() -> int:
    os.chdir(ROOT)
    recorder = Recorder()
    if status := pytest.main(["-q", *(sys.argv[1:] or USUAL_TESTS)], plugins=[recorder]):
        return status
    examples = json.loads(EXAMPLES.read_text(encoding="utf-8"))["examples"]
    for id, finding in recorder.examples.items():
        examples[id] = {key: finding.as_json()[key] for key in ("severity", "title", "cause", "fix")}
        examples[id]["calls_for_repair"] = finding.calls_for_repair
    kept = {id: examples[id] for id in sorted(meanings()) if id in examples}
    EXAMPLES.write_text(json.dumps({"format": 1, "examples": kept}, indent=1) + "\n", encoding="utf-8")
    print(f"{len(kept)} of {len(meanings())} findings have an example")
    return 0


if __name__ == "__main__":
    sys.exit(main())
