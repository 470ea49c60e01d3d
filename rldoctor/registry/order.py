"""The order in which rules run. Within a layer, a cause must come before the symptoms that it explains.

A rule that is not listed runs after the listed ones of its layer, so a new rule needs no entry here.
"""

RULE_ORDER = (
    # Interpreter
    "repair-interrupted",
    "python-too-old",
    "python-startup-broken",
    "foreign-pip",
    "restart-needed",
    "module-shadowed",
    # Driver
    "gpu-permission-denied",
    "gpu-hidden",
    "mig-without-instance",
    "gpu-not-passed-in",
    "driver-hung",
    "nouveau-in-use",
    "secure-boot-blocks-driver",
    "driver-not-loaded",
    "driver-missing",
    "driver-library-mismatch",
    "driver-stub",
    "fabric-manager-stopped",
    "cuda-init-failed",
    # Files
    "interrupted-install",
    "duplicate-distribution",
    "damaged-files",
    "unreadable-metadata",
    "pip-over-conda",
    "cpu-build-shadows-gpu",
    "overlapping-distributions",
    # Binary interface
    "numpy-abi-mismatch",
    "jax-version-mismatch",
    "wrong-python-abi",
    # CUDA
    "cpu-only-build",
    "driver-too-old",
    "gpu-not-in-build",
    "cuda-library-renamed",
    "cuda-library-missing",
    "cudnn-mismatch",
    "library-shadowed",
    # Loader
    "missing-system-library",
    "missing-symbol-version",
    "wrong-architecture",
    # Versions
    "protobuf-mismatch",
    "incompatible-versions",
    "removed-name",
    # Requirements
    "requirement-missing",
    "requirement-conflict",
    "python-unsupported",
    # RL
    "undefined-symbol",
    "framework-missing",
    "atari-roms-missing",
    "no-display",
    # Run
    "build-unknown",
    "no-gpu",
    "gpu-not-nvidia",
    "not-examined",
    "gpu-held-unused",
    "undeclared-import",
    "program-failed",
    "import-failed",
    "numbers-wrong",
    "gpu-not-used",
)
