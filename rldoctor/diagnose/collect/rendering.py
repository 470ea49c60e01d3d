"""Drawing a real frame with each installed library, through each way that could work here."""

import tempfile
from collections.abc import Mapping

from rldoctor.base import probes
from rldoctor.base.system import processes
from rldoctor.base.text.wording import last_line
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Rendering, Snapshot

_SECONDS = 60.0
_VULKAN_SIMULATORS = ("sapien", "isaacgym", "isaacsim")


def has_screen(snapshot: Snapshot) -> bool:
    if snapshot.interpreter.platform != "linux":
        return True
    return bool(snapshot.variables.get("DISPLAY") or snapshot.variables.get("WAYLAND_DISPLAY"))


def draw_frames(snapshot: Snapshot, variables: Mapping[str, str]) -> list[Rendering]:
    """Draw a frame in each way, and return how it went. A way that needs a screen is tried only where there is one."""
    packages = Packages.of(snapshot)
    attempts = []
    if packages.find("mujoco"):
        if snapshot.interpreter.platform == "linux":
            attempts += [Rendering("mujoco", "egl"), Rendering("mujoco", "osmesa")]
        if has_screen(snapshot):
            attempts.append(Rendering("mujoco", "glfw"))
    if has_screen(snapshot):
        if packages.find("pygame"):
            attempts.append(Rendering("pygame", "sdl"))
        if packages.find("pyglet"):
            attempts.append(Rendering("pyglet", "opengl"))
    for name in _VULKAN_SIMULATORS:
        if packages.find(name):
            attempts.append(Rendering(name, "vulkan"))
            break
    python = snapshot.interpreter.executable
    return processes.in_parallel(lambda attempt: _draw(attempt, python, dict(variables)), attempts, 2)


def _draw(attempt: Rendering, python: str, variables: dict[str, str]) -> Rendering:
    if attempt.way == "vulkan":  # these simulators take minutes to start, so Vulkan itself is asked
        command = [python, probes.script("vulkan")]
    else:
        command = [python, probes.script("render"), attempt.library]
    if attempt.library == "mujoco":
        variables["MUJOCO_GL"] = attempt.way
        variables.pop("PYOPENGL_PLATFORM", None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        done = processes.run(command, timeout=_SECONDS, env=variables, cwd=folder)
    for result in probes.results(done.stdout):
        return Rendering(attempt.library, attempt.way, **result)
    return Rendering(attempt.library, attempt.way, error=f"the process {done.ending}: {last_line(done.stderr)}")
