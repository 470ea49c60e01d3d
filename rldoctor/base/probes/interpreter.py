"""Describe the interpreter that runs this."""

import os
import sys


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    path = [os.path.abspath(entry) for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    stdlib = os.path.dirname(os.__file__)
    # Nothing of the user's may stand in for the modules imported below.
    sys.path[:] = [entry for entry in path if entry.startswith((stdlib, sys.base_exec_prefix))]
    sys.path.sort(key=lambda entry: entry != stdlib)
    import importlib.machinery
    import sysconfig

    folders, site = sysconfig.get_paths(), sys.modules.get("site")
    facts = {
        "version": "{}.{}.{}".format(*sys.version_info),
        "platform": sys.platform,
        "prefix": sys.prefix,
        "base_prefix": getattr(sys, "real_prefix", sys.base_prefix),
        "path": path,
        "site": [folders["purelib"], folders["platlib"]],
        "scripts": folders["scripts"],
        "data": folders["data"],
        "stdlib": stdlib,
        "user_site": getattr(site, "USER_SITE", None) if getattr(site, "ENABLE_USER_SITE", False) else None,
        "extension_suffixes": importlib.machinery.EXTENSION_SUFFIXES,
        "implementation": sys.implementation.name,
        "machine": sysconfig.get_platform().rpartition("-")[2],
    }
    sys.stdout.write("\n@rldoctor-probe " + ascii(facts) + "\n")


if __name__ == "__main__":
    main()
