"""Where PyTorch keeps the builds that PyPI does not have."""

import os


def public_torch_index(variant: str) -> str:
    return f"https://download.pytorch.org/whl/{variant}"


def torch_index(variant: str) -> str:
    """Give the index to download from. RLDOCTOR_TORCH_INDEX names a mirror."""
    mirror = os.environ.get("RLDOCTOR_TORCH_INDEX")
    return f"{mirror.rstrip('/')}/{variant}" if mirror else public_torch_index(variant)
