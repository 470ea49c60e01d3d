"""What the tables add to the names that a signature captures. None means that they have no row."""

from collections.abc import Callable, Mapping

from rldoctor.matrices import lookup

Fields = Mapping[str, str]


def _system_package(found: Fields) -> Fields | None:
    row = lookup.system_package(found["file"]) or lookup.system_package(found["file"].rpartition("/")[2])
    if not row:
        return None
    return {"apt": row.apt, "dnf": row.dnf or f"the package with {row.file}"}


def _removed_name(found: Fields) -> Fields | None:
    head, dot, rest = found["module"].partition(".")
    module = {"np": "numpy", "jnp": "jax.numpy", "tf": "tensorflow"}.get(head, head) + dot + rest
    dotted = ".".join(part for part in (module, found.get("name")) if part)
    row = lookup.removed_name(dotted)
    if not row:
        return None
    replacement = row.replacement or f"see the release notes of {row.package} {row.removed_in}"
    return {"package": row.package, "removed_in": row.removed_in, "replacement": replacement}


def _error(api: str) -> Callable[[Fields], Fields | None]:
    def fields(found: Fields) -> Fields | None:
        words = found["code"].split()
        # A message may run on into the next line's text.
        for count in range(len(words), 0, -1):
            row = lookup.error_code(api, " ".join(words[:count]))
            if row:
                return {"number": str(row.number), "error": row.name[0], "meaning": row.meaning, "advice": row.advice}
        return None

    return fields


def _module(found: Fields) -> Fields | None:
    distribution = lookup.distribution_of(found["module"])
    return {"distribution": distribution} if distribution else None


LOOKUPS: dict[str, Callable[[Fields], Fields | None]] = {
    "system-package": _system_package,
    "removed-name": _removed_name,
    "cuda-error": _error("cuda"),
    "nvml-error": _error("nvml"),
    "module": _module,
}
