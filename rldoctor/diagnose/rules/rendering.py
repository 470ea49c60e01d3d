"""Whether simulators can draw here, and on what."""

import re
from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.collect.rendering import has_screen
from rldoctor.diagnose.rules.loader import upgrade_with_conda
from rldoctor.model.findings import Finding, Severity, advice
from rldoctor.model.snapshot import Rendering
from rldoctor.registry.rules import Case, Layer, Role, rule

_ABOUT_DRAWING = re.compile(r"EGL|OSMesa|GLFW|GLX|OpenGL|libGL|MESA|gladLoadGL|FatalError")
_TOO_OLD = re.compile(r"(?P<library>\S+): version `(?P<version>\S+)' not found \(required by (?P<user>[^)]+)\)")


def _chosen(case: Case) -> Iterator[Rendering]:
    """Yield the attempts that went the way in which the user's own program would."""
    way = case.snapshot.variables.get("MUJOCO_GL", "glfw").lower()
    return (tried for tried in case.snapshot.renderings if tried.library != "mujoco" or tried.way == way)


def _working(case: Case) -> list[Rendering]:
    """List the ways in which MuJoCo drew, a card's before software's."""
    working = [tried for tried in case.snapshot.renderings if tried.library == "mujoco" and tried.works]
    return sorted(working, key=lambda tried: tried.is_software)


def _command_failed_to_draw(case: Case) -> bool:
    run = case.snapshot.run
    return bool(run and run.failure and _ABOUT_DRAWING.search(run.failure.output))


@rule("graphics-driver-hidden", Layer.LOADER, Role.CAUSE)
def graphics_driver_hidden(case: Case) -> Iterator[Finding]:
    """The environment's own copy of a library is too old for the system's OpenGL driver, which so can't load.

    conda's libstdc++ does this to Mesa. Installing EGL or Mesa again changes nothing.
    """
    for tried in case.snapshot.renderings:
        too_old = _TOO_OLD.search(tried.driver_error)
        if not too_old or tried.works:
            continue
        severity: Severity = "warning"
        packages = [tried.library, "pyopengl"]
        run = case.snapshot.run
        if run and run.failure and _command_failed_to_draw(case):
            severity = "error"
            packages += run.failure.distributions  # a wrapper such as gymnasium raises the error anew as its own
        elif run:
            severity = "info"
        cause = (
            f"{too_old['user']} is a part of the system's graphics driver and needs {too_old['version']}. "
            f"{too_old['library']} is loaded in place of the system's, and lacks that."
        )
        fix = upgrade_with_conda(too_old["library"], case) or advice("update that library, or take it off the path")
        title = f"An old {too_old['library'].rpartition('/')[2]} keeps OpenGL's driver from loading"
        yield Finding(severity, title, cause, fix, (tried.driver_error,), tuple(dict.fromkeys(packages)))
        return


@rule("rendering-failed", Layer.RL)
def rendering_failed(case: Case) -> Iterator[Finding]:
    """A library could not draw a frame in the way that is set, or drew a black one. Training without pictures works."""
    if _command_failed_to_draw(case):  # the command's own failure is the finding
        return
    for tried in _chosen(case):
        if tried.works or _TOO_OLD.search(tried.driver_error):
            continue
        fix = advice("install Mesa's or the GPU driver's OpenGL libraries, such as libegl1, libosmesa6 and libgl1")
        working = _working(case)
        if tried.way == "vulkan":
            fix = advice("install libvulkan1 and your card's Vulkan driver, or mesa-vulkan-drivers for software")
        elif tried.library == "mujoco" and working:
            fix = advice(f"use {working[0].way}, which drew the frame", f"export MUJOCO_GL={working[0].way}")
        # With a screen that nothing has asked for, or a command that works, nothing is known to need it.
        is_wanted = tried.library == "mujoco" and "MUJOCO_GL" in case.snapshot.variables and not case.snapshot.run
        title = f"{tried.library} can't draw through {tried.way}"
        yield Finding("warning" if is_wanted else "info", title, f"{tried.error.rstrip('.')}.", fix)


@rule("no-display", Layer.RL)
def no_display(case: Case) -> Iterator[Finding]:
    """There is no screen, and MuJoCo is set to draw on one. Training works; rendering and pixel observations fail."""
    variables = case.snapshot.variables
    if not case.packages.find("mujoco") or case.described or has_screen(case.snapshot):
        return
    if variables.get("MUJOCO_GL", "glfw") != "glfw":
        return
    working = _working(case)
    if working:
        way = working[0].way
    elif case.gpus:
        way = "egl"
    else:
        way = "osmesa"
    yield Finding(
        "warning" if "MUJOCO_GL" in variables else "info",
        "MuJoCo has no screen to render on",
        "DISPLAY is not set, and MUJOCO_GL does not name an off-screen backend.",
        advice(f"if you render, use {way}, or run under xvfb-run", f"export MUJOCO_GL={way}"),
    )


@rule("rendering-works", Layer.RL)
def rendering_works(case: Case) -> Iterator[Finding]:
    """A real frame was drawn. The finding says in which ways and on which device, and whether a card stands idle."""
    working = [tried for tried in case.snapshot.renderings if tried.works]
    if not working:
        return
    ways = []
    for tried in working:
        way = f"{tried.library} through {tried.way}"
        if tried.device:
            way += f" on {tried.device}"
        ways.append(way)
    title = "Rendering works"
    cause = f"A frame was drawn by {listed(ways, 8)}."
    fix = None
    in_software = [tried.way for tried in _chosen(case) if tried.works and tried.is_software]
    if case.gpus and in_software:
        title = "Rendering is done in software"
        cause += f" The {case.gpus[0].name} takes no part."
        if in_software == ["vulkan"]:
            way_out = "install the Vulkan part of NVIDIA's driver"
        else:
            way_out = "use MUJOCO_GL=egl with the driver's EGL library"
        fix = advice(f"{way_out}; in Docker, set NVIDIA_DRIVER_CAPABILITIES=all")
    yield Finding("info", title, cause, fix)


@rule("variables-saved", Layer.RL)
def variables_saved(case: Case) -> Iterator[Finding]:
    """`fix` has saved variables in this environment. Its Python sets them as it starts, unless your shell does."""
    saved = case.snapshot.saved_variables
    if saved:
        settings = listed((f"{name}={value}" for name, value in saved.items()), 12)
        cause = f"Its Python starts with {settings}, unless your shell gives another value."
        yield Finding("info", "This environment has variables of its own", cause)
