"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "setup-failed": "`setup` stopped before it had a working environment. The report says how far it got.",
    "setup-no-gpu-build": "No release of the project's framework that its code could use runs on this card and driver.",
    "setup-departure": "The new environment has another release than the project asks for. The finding says why.",
    "setup-left-out": "A package that the project asks for could not be found, fetched or built.",
    "setup-system-packages": "Building the project's packages needs programs or headers that this machine lacks.",
    "setup-licence": "The project asks for a package whose installation accepts a licence. That is left to you.",
    "setup-import-unknown": "The project imports a module that it does not declare, and no wheel was found to have it.",
}
