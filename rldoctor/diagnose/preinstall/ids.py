"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "base-image-mismatch": (
        "A Dockerfile's base image has a CUDA that the driver can't run, or not the one that a framework needs."
    ),
    "shared-memory-small": (
        "A compose service keeps Docker's 64 MB of /dev/shm, or sets less than 1 GB, and uses torch or Ray."
    ),
    "no-wheel": "A pinned release has no wheel for that Python and platform.",
    "release-unknown": "A release or a package is not in the tables, so it was not judged.",
    "line-not-read": "A line of a file could not be understood, or names a file that was not found.",
    "unresolvable": "The index has no set of releases that meets the file's requirements.",
    "nothing-read": "A file names no packages, or none that could be understood. It has not passed.",
    "build-fails": "A release has to be built from source, and its build fails with today's tools.",
    "built-from-source": "Some releases have no wheel, so installing them runs their build code.",
    "index-unreachable": "The package index is down, or refuses us.",
    "source-unavailable": "A requirement names a dead address, another machine's folder, or a build that PyPI lacks.",
    "exported-for-another-system": "A conda environment pins the builds of another operating system.",
}
