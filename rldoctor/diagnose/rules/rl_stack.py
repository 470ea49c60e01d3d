"""What RL libraries and simulators need beyond their declared requirements."""

from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.model.findings import Finding, advice
from rldoctor.registry.rules import Case, Layer, Role, rule

_IMPORT_ROMS = {"ale-py": "ale-import-roms FOLDER", "atari-py": "python -m atari_py.import_roms FOLDER"}


@rule("framework-missing", Layer.RL, Role.EITHER)
def framework_missing(case: Case) -> Iterator[Finding]:
    """An RL library trains with a framework that is not installed. Several leave it out of their requirements."""
    for framework, users in case.packages.trainers.items():
        if not case.packages.find(framework) and not case.described:
            yield Finding(
                "error",
                f"{listed(users)} has no framework to train with",
                f"{listed(map(case.named, users))} trains with {framework}, which is not installed.",
                advice(f"`rldoctor recommend {framework} {users[0]}` names a build that fits"),
                packages=(*users, framework),
            )


@rule("atari-roms-missing", Layer.RL)
def atari_roms_missing(case: Case) -> Iterator[Finding]:
    """The Atari emulator has no games. ale-py before 0.9 and atari-py from 0.2.7 come without ROMs.

    They have a licence that only you can accept, so this is never repaired for you.
    """
    has_ale_variable = any("ALE_" in variable for variable in case.snapshot.variables)
    elsewhere = case.packages.find("autorom-accept-rom-license") or has_ale_variable
    for name, count in case.snapshot.atari_roms.items():
        if count <= 1 and not elsewhere:  # Tetris is always there
            yield Finding(
                "warning",
                f"{name} has no Atari ROMs",
                f"{case.named(name)} comes without the games' ROM files, and none were imported.",
                advice(
                    "use ale-py 0.10 or later with gymnasium 1.x, which has them; or import your own",
                    _IMPORT_ROMS[name],
                ),
                packages=(name,),
            )
