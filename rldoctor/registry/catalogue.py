"""Every finding id, with its meaning. Ids come from rules, from each part's `ids.py`, and from signatures."""

import importlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import rldoctor
from rldoctor.base.errors import UsageError
from rldoctor.matrices.signature_files import Signature, own_signature_files, read_signatures
from rldoctor.model.findings import Finding, advice
from rldoctor.registry.plugins import plugin_signature_files
from rldoctor.registry.rules import DuplicateIdError, all_rules


@cache
def command_ids() -> dict[str, str]:
    """Return the meaning of each finding that commands give without a rule.

    Each part lists its own in a module called `ids`.
    """
    found: dict[str, str] = {}
    root = Path(rldoctor.__file__).parent
    for file in sorted([*root.glob("*/ids.py"), *root.glob("*/*/ids.py")]):
        part = ".".join(file.parent.relative_to(root).parts)
        for id, meaning in importlib.import_module(f"rldoctor.{part}.ids").MEANINGS.items():
            if id in found or id in all_rules():
                raise DuplicateIdError(id)
            found[id] = meaning
    return found


@cache
def meanings() -> dict[str, str]:
    documentation = {id: rule.documentation for id, rule in all_rules().items()}
    return documentation | command_ids()


@cache
def signatures() -> tuple[Signature, ...]:
    """Return our own signatures and those of plug-ins.

    A signature may share a rule's id only if it says that it is that rule's fault, as a log shows it.
    """
    found: dict[str, Signature] = {}
    for file in [*own_signature_files(), *plugin_signature_files()]:
        for signature in read_signatures(file):
            if signature.id in found or (signature.id in meanings() and not signature.same_as_rule):
                raise DuplicateIdError(signature.id)
            found[signature.id] = signature
    return tuple(found.values())


def known_ids(values: Iterable[object]) -> tuple[str, ...]:
    """Check the ids that a user gave. Each value may hold several, with commas between."""
    ids = []
    for value in values:
        ids += [id.strip() for id in str(value).split(",") if id.strip()]
    for id in ids:
        if id not in meanings() and id not in _all_ids():
            raise _unknown(id, "finding")
    return tuple(ids)


def explain_id(id: str) -> Finding:
    text = meanings().get(id)
    if text:
        first_sentence, _, rest = " ".join(text.split()).partition(". ")
        return Finding("info", first_sentence.rstrip("."), rest or text, id=id)
    for signature in signatures():
        if signature.id == id:
            return _explain_signature(signature)
    raise _unknown(id, "file or finding")


def _explain_signature(signature: Signature) -> Finding:
    placeholders = _Placeholders()
    title = signature.title.format_map(placeholders)
    cause = signature.cause.format_map(placeholders)
    cure = f"{signature.cure} {signature.wrong_cure}".strip().format_map(placeholders)
    return Finding("info", title, cause, advice(cure), (signature.source,), id=signature.id)


class _Placeholders(dict[str, str]):
    """It fills each field of a template with the field's own name, in capitals."""

    def __missing__(self, name: str) -> str:
        return name.upper()


def _all_ids() -> list[str]:
    return [*meanings(), *(signature.id for signature in signatures())]


def _unknown(id: str, noun: str) -> UsageError:
    import difflib

    close = difflib.get_close_matches(id, _all_ids(), n=1)
    message = f"there is no {noun} {id!r}"
    if close:
        message += f"; did you mean {close[0]}?"
    return UsageError(message)
