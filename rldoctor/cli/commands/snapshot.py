from rldoctor.cli import options
from rldoctor.cli.output import write


def snapshot(
    python: options.Python = None,
    static: options.Static = False,
    output: options.Output = None,
) -> None:
    """Save an environment's facts, for `check --snapshot` and `diff`."""
    from rldoctor.diagnose.collect.saving import encode
    from rldoctor.diagnose.collect.snapshot import take_snapshot
    from rldoctor.readers.interpreter import find_python

    write(encode(take_snapshot(find_python(python), live=not static)), output)
