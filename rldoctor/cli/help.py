"""What all commands share: the check of their destinations, and help that names arguments as a manual page would."""

import sys
from typing import Any

from typer.core import TyperArgument, TyperCommand

from rldoctor.base.errors import UsageError
from rldoctor.cli.destinations import Given, check_destinations


class Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        # `watch` lends standard output to the user's own command, in whatever state it is.
        if sys.stdout is None and not ctx.params.get("output") and self.name != "watch":
            raise UsageError("standard output is closed, so there is nowhere to report to")
        check_destinations(self._given(ctx.params))
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (each for each in self.get_params(ctx) if not isinstance(each, TyperArgument))
        records = [record for each in options if (record := each.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", records)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        return [(str(each.metavar), each.help or "") for each in self.params if isinstance(each, TyperArgument)]

    def _given(self, values: dict[str | None, Any]) -> list[Given]:
        given = []
        for parameter in self.params:
            flag = "" if isinstance(parameter, TyperArgument) else max(parameter.opts, key=len)
            value = values.get(parameter.name)
            several = value if isinstance(value, list | tuple) else [value]
            given += [Given(flag, parameter.metavar or "", str(each)) for each in several if each is not None]
        return given
