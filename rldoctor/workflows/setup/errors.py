"""How a step says that the set-up can't go on."""

from rldoctor.model.findings import Finding, Fix


class SetupError(Exception):
    def __init__(self, title: str, cause: str, fix: Fix | None = None, id: str = "setup-failed") -> None:
        super().__init__(title)
        self.finding = Finding("error", title, cause, fix, id=id)
