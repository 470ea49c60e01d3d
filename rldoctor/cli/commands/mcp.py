from typing import Annotated

from typer import Option

from rldoctor.base.errors import UsageError


def mcp(
    allow_run: Annotated[
        bool, Option("--allow-run", help="Offer the tools that run a command, or a package's build script.")
    ] = False,
    allow_changes: Annotated[
        bool, Option("--allow-changes", help="Offer the tools that repair an environment, and undo a repair.")
    ] = False,
) -> None:
    """Serve coding agents over standard input and output.

    Without a flag, the tools are check, explain, recommend, vet_files and plan_fix, which change nothing.
    """
    try:
        from rldoctor.cli.mcp_server.server import Permissions, serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("mcp", "anyio"):
            raise
        raise UsageError(
            "this needs version 2 of the MCP SDK; install rldoctor with its extra, as in: pip install '.[mcp]'"
        ) from error
    serve(Permissions(run=allow_run, change=allow_changes))
