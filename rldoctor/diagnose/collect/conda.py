"""What conda believes it has installed."""

import os
import re

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import CondaPackage

# Searched, not parsed: a record lists every file twice, and a large environment has hundreds of records.
_METADATA = re.compile(r'site-packages/([^/"-]+)-[^/"]+\.(?:dist|egg)-info')
_CHANNEL = re.compile(r'"channel":\s*"([^"]*)"')


def read_conda(prefix: str) -> list[CondaPackage]:
    folder = os.path.join(prefix, "conda-meta")
    packages = []
    for file in names_in(folder):
        if not file.endswith(".json") or file.count("-") < 2:  # a record is named NAME-VERSION-BUILD.json
            continue
        name, version, _ = file.rsplit("-", 2)
        record = peek(os.path.join(folder, file), 1 << 25)
        metadata = _METADATA.search(record)
        distribution = normalised(metadata[1]) if metadata else None
        channel = _CHANNEL.search(record)
        forge = "conda-forge" if channel and "conda-forge" in channel[1] else ""
        packages.append(CondaPackage(name, version, forge, distribution))
    return packages
