"""Import and use libraries, one after another, until one fails.

The argument is a file with one literal, which collect/live.py writes.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any


class Shadowed(BaseException):
    pass


class WrongNumbers(ArithmeticError):
    def __init__(self, message: str, gpu: bool) -> None:
        super().__init__(message)
        self.gpu = gpu


class RefuseShadowed:
    """An import hook that stops the probe before it can run a file of the user's."""

    def __init__(self, names: "list[str]") -> None:
        self.names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.names:
            raise Shadowed(name)


def report(**facts: object) -> None:
    os.write(1, ("\n@rldoctor-probe " + ascii(facts) + "\n").encode())


def load(name: str) -> "Any":
    __import__(name)
    return sys.modules[name]


def use_torch(torch: "Any") -> bool:
    gpu = bool(torch.cuda.is_available())
    device = "cuda" if gpu else "cpu"
    kernel = torch.ones(1, 1, 3, 3, device=device, requires_grad=True)
    torch.nn.functional.conv2d(torch.ones(1, 1, 4, 4, device=device), kernel).sum().backward()
    expect(float(kernel.grad.sum()), 36, "a convolution's gradient", gpu)
    torch.optim.SGD([kernel], lr=1).step()  # newer releases load much of torch, and sympy, only for an optimizer
    expect(float(kernel.detach().sum()), -27, "a weight after an update", gpu)
    if "numpy" in sys.modules:  # torch only warns as it is imported if it can't use that NumPy
        expect(float(torch.from_numpy(load("numpy").ones(2)).sum()), 2, "a sum of NumPy's numbers")
    return gpu


def use_jax(jax: "Any") -> bool:
    ones = load("jax.numpy").ones
    gradient = jax.grad(lambda kernel: jax.lax.conv(ones((1, 1, 4, 4)), kernel, (1, 1), "VALID").sum())
    gpu = str(jax.devices()[0].platform) == "gpu"
    jax.jit(lambda key: jax.random.normal(key, (2,)))(jax.random.PRNGKey(0)).block_until_ready()
    expect(float(gradient(ones((1, 1, 3, 3))).sum()), 36, "a convolution's gradient", gpu)
    return gpu


def use_tensorflow(tf: "Any") -> bool:
    getattr(getattr(tf, "keras", None), "layers", None)  # Keras is loaded only when it is first used
    v1 = getattr(getattr(tf, "compat", tf), "v1", tf)
    with tf.Graph().as_default():
        session = v1.Session(config=v1.ConfigProto(graph_options={"optimizer_options": {"opt_level": -1}}))
        image, kernel = v1.placeholder_with_default(tf.ones((1, 4, 4, 1)), (1, 4, 4, 1)), tf.ones((3, 3, 1, 1))
        gradient = tf.gradients(v1.nn.conv2d(image, kernel, [1, 1, 1, 1], "VALID") ** 2 / 18, kernel)[0]
        gpu = any(device.device_type == "GPU" for device in session.list_devices())
        expect(float(session.run(gradient).sum()), 36, "a convolution's gradient", gpu)
        return gpu


def use_gym(gym: "Any") -> None:
    env = gym.make("CartPole-v1")
    env.reset()
    env.step(0)


def use_ale(ale_py: "Any") -> None:
    """Through gymnasium, where this release brings its ROMs and registers its games there."""
    if not os.path.exists(os.path.join(ale_py.__path__[0], "roms", "pong.bin")) or "gymnasium" not in sys.modules:
        return
    gymnasium = load("gymnasium")
    if "ALE/Pong-v5" in gymnasium.registry:
        env = gymnasium.make("ALE/Pong-v5")
        env.reset()
        env.step(0)


def use_opencv(cv2: "Any") -> None:
    expect(cv2.resize(load("numpy").ones((8, 8), "uint8"), (4, 4)).sum(), 16, "a resized image's sum")


def use_mujoco(mujoco: "Any") -> None:
    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    mujoco.mj_step(model, mujoco.MjData(model))


def use_dm_control(suite: "Any") -> None:
    suite.load("cartpole", "swingup").reset()


def expect(found: float, wanted: float, what: str, gpu: bool = False) -> None:
    if not abs(found - wanted) < 0.1:
        raise WrongNumbers("{} came out as {}, not {}".format(what, found, wanted), gpu)


def first_that_exists(entries: "list[str]") -> "Any":
    for entry in entries[:-1]:
        try:
            return load(entry)
        except ImportError as error:
            if error.name != entry:
                raise
    return load(entries[-1])


def absent_part(name: str) -> str:
    """The start of a dotted name, up to the part that is not there. It is empty if all are, or if that is unknown."""
    parts = name.replace(":", ".").split(".")
    modules = name.partition(":")[0].count(".") + 1 if ":" in name else 0  # so many of the parts are imported
    found = sys.modules.get(parts[0])
    for count in range(2, len(parts) + 1):
        if not isinstance(found, type(sys)) and found.__class__.__name__ != "dict":
            break  # other objects may gain attributes as they are used
        path = ".".join(parts[:count])
        try:
            found = (
                getattr(found, parts[count - 1]) if count > modules and hasattr(found, parts[count - 1]) else load(path)
            )
        except ImportError as error:
            return path if error.name in (path, ".".join(parts[: count - 1])) else ""
        except BaseException:
            break
    return ""


def main() -> None:
    here, path = os.path.dirname(os.path.realpath(__file__)), sys.path[:]
    sys.path.sort(key=lambda entry: entry != os.path.dirname(os.__file__))
    import ast
    import faulthandler
    import traceback

    sys.path[:] = [entry for entry in path if os.path.realpath(entry) != here]
    with open(sys.argv.pop()) as file:
        request = ast.literal_eval(file.read())
    sys.meta_path.insert(0, RefuseShadowed(request["shadowed"]))
    faulthandler.enable()
    for entries, exercise in request["targets"]:
        try:
            report(stage="import")
            module = first_that_exists(entries)
            report(stage="use")
            report(outcome="ok", gpu=globals()["use_" + exercise](module) if exercise else None)
        except Shadowed:
            report(outcome="skipped")
            break
        except WrongNumbers as error:
            report(outcome="raised", error=str(error), gpu=error.gpu, wrong_numbers=True)
            break
        except BaseException as error:
            traceback.print_exc()
            report(outcome="raised", error="{}: {}".format(type(error).__name__, error).strip()[:2000])
            break
    else:
        sys.meta_path.insert(0, RefuseShadowed([name for name in request["never_import"] if name not in sys.modules]))
        parts = {name: absent_part(name) for name in request["names"]}
        report(absent={name: part for name, part in parts.items() if part})
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
