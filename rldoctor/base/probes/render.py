"""Draw one frame with the library that the argument names. The variables choose the way."""

import ctypes
import glob
import os
import sys

_SCENE = """<mujoco><worldbody><light pos="0 0 3"/><geom size="0.5" rgba="1 0 0 1"/></worldbody></mujoco>"""
_GL_RENDERER = 0x1F01
_MESA_DRIVERS = ("libgallium*.so", "dri/swrast_dri.so", "libOSMesa.so.8")
_LIBRARY_FOLDERS = ("/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib")


def report(**facts: object) -> None:
    os.write(1, ("\n@rldoctor-probe " + ascii(facts) + "\n").encode())


def draw_mujoco() -> "tuple[bool, str]":
    mujoco = __import__("mujoco")
    model = mujoco.MjModel.from_xml_string(_SCENE)
    data = mujoco.MjData(model)
    context = mujoco.GLContext(64, 64)
    context.make_current()
    mujoco.mj_forward(model, data)
    scene, camera, area = mujoco.MjvScene(model, 10), mujoco.MjvCamera(), mujoco.MjrRect(0, 0, 64, 64)
    camera.distance = 2
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
    painter = mujoco.MjrContext(model, 100)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, painter)
    mujoco.mjr_render(area, scene, painter)
    pixels = __import__("numpy").zeros((64, 64, 3), "uint8")
    mujoco.mjr_readPixels(pixels, None, area, painter)
    try:
        device = __import__("OpenGL.GL").GL.glGetString(_GL_RENDERER).decode()
    except Exception:  # the frame is what counts
        device = ""
    return bool(pixels.any()), device


def draw_pygame() -> "tuple[bool, str]":
    pygame = __import__("pygame")
    pygame.display.init()
    window = pygame.display.set_mode((64, 64), getattr(pygame, "HIDDEN", 0))
    window.fill((255, 0, 0))
    return bool(window.get_at((1, 1))[0]), ""


def draw_pyglet() -> "tuple[bool, str]":
    pyglet = __import__("pyglet.window")
    pyglet.window.Window(64, 64, visible=False).switch_to()
    gl = pyglet.gl
    gl.glClearColor(1, 0, 0, 1)
    gl.glClear(gl.GL_COLOR_BUFFER_BIT)
    pixel = (gl.GLubyte * 4)()
    gl.glReadPixels(1, 1, 1, 1, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, pixel)
    return bool(pixel[0]), str(gl.gl_info.get_renderer())


def driver_error() -> str:
    """EGL loads its driver as it runs, and hides why that failed. The loader says it when it is asked directly."""
    for folder in _LIBRARY_FOLDERS:
        for pattern in _MESA_DRIVERS:
            for path in glob.glob(os.path.join(folder, pattern)):
                try:
                    ctypes.CDLL(path)
                except OSError as error:
                    if "version `" in str(error):
                        return str(error)
    return ""


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    try:
        has_colour, device = globals()["draw_" + sys.argv[1]]()
        report(works=has_colour, device=device, error="" if has_colour else "the frame is black")
    except Exception as error:
        report(error="{}: {}".format(type(error).__name__, error)[:300], driver_error=driver_error())
    os._exit(0)


if __name__ == "__main__":
    main()
