"""This runs on each node of a cluster, and prints its snapshot. The argument is `static` or `live`."""

import sys

from rldoctor.diagnose.collect.saving import encode
from rldoctor.diagnose.collect.snapshot import take_snapshot


def main() -> None:
    sys.stdout.write(encode(take_snapshot(sys.executable, live=sys.argv[1] == "live")))
