from pathlib import Path
from typing import Annotated

from typer import Option

from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say


def bundle(
    python_version: Annotated[
        str | None, Option(metavar="X.Y", help="The node's Python, 3.10 or later. Default: the one running rldoctor.")
    ] = None,
    platform: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="linux-x86_64, linux-aarch64, linux-x86_64-glibc2.17, windows or macos. Default: this machine's.",
        ),
    ] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")] = Path("rldoctor.pyz"),
    format: options.AsFormat = Format.text,
) -> None:
    """Pack rldoctor into one file, for a node with no network.

    On the node, `python FILE` runs the whole acceptance (see `rldoctor accept`), and installs nothing.
    """
    from rldoctor.workflows.bundle.building import build_bundle
    from rldoctor.workflows.bundle.node import describe_node

    finish(build_bundle(describe_node(python_version, platform), output, say), format)
