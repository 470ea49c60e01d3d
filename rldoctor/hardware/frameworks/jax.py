"""JAX. It is pure Python: jaxlib holds the compiled code, and a plugin beside jaxlib gives it a GPU."""

import os
import re
import shutil
from collections.abc import Iterable

from rldoctor.base.text.reading import peek
from rldoctor.hardware.catalogue import is_jetson, jax_rows
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.base import Framework, Installation, Linkage, Order, Setting, Way
from rldoctor.hardware.frameworks.reading import LOADED_BY_NAME, assigned, lowest_cudnn
from rldoctor.matrices.lookup import numbers
from rldoctor.matrices.tables import JaxBuild, table
from rldoctor.model.conflicts import can_both_hold
from rldoctor.model.findings import Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows
from rldoctor.model.snapshot import Accelerator, Build, Distribution, Snapshot

CUDA_PLUGIN = re.compile(r"jax-cuda(\d+)-(?:plugin|pjrt)")
# jax compares these with its plugin's lower bounds as it starts, whether or not their extra was asked for.
CHECKED_WHEELS = re.compile(r"nvidia-(cublas|cudnn|cufft|cusolver|cusparse|cuda-cupti|cuda-runtime)")
# jaxlib/plugin_support.py, which refuses a plugin of any other release, is in the wheels from this release on.
_FIRST_WITHOUT_PIP_EXTRAS = (0, 6)  # such as cuda12_pip
_FIRST_STRICT_JAXLIB = (0, 5, 3)
_OTHER_PLUGINS: dict[str, Accelerator] = {
    "jax-rocm": "rocm",
    "jax-metal": "metal",
    "intel-extension-for-openxla": "xpu",
    "libtpu": "unknown",
}


class Jax(Framework):
    name = "jax"
    without_cuda = "has no CUDA plugin"
    always_compiles = True

    def read(self, installation: Installation) -> Linkage:
        present = installation.present
        jax, jaxlib = present["jax"], present.get("jaxlib")
        build = Build("jax", "jax", jax.facts.version, "cpu" if jaxlib else "unknown")
        build.minimum_jaxlib = assigned("_minimum_jaxlib_version", peek(jax.path("jax/version.py")))
        tag = re.search(r"\+cuda(\d\d)(\d?)(?:\.cudnn(\d)(\d*))?", jaxlib.facts.version) if jaxlib else None
        if majors := plugin_majors(present):
            plugin, runtime = present.get(f"jax-cuda{majors[-1]}-plugin"), present.get(f"jax-cuda{majors[-1]}-pjrt")
            holder = runtime or plugin or jax
            build.cuda, build.cudnn = majors[-1], lowest_cudnn(plugin.facts) if plugin else None
            caller = holder.binary("xla_cuda_plugin.so")
        elif jaxlib and (tag or jaxlib.binary("cuda_plugin_extension", "_cublas", "cublas_kernels")):
            holder, caller = jaxlib, jaxlib.binary("xla_extension")  # from before there were plugins
            if tag:
                build.cuda = f"{tag[1]}.{tag[2]}" if tag[2] else tag[1]
                build.cudnn = tag[3] and f"{tag[3]}.{tag[4] or 0}"
        else:
            kinds = (kind for start, kind in _OTHER_PLUGINS.items() if any(name.startswith(start) for name in present))
            build.accelerator = next(kinds, build.accelerator)
            return Linkage(build, jax.facts)
        row = next((row for row in jax_rows(build.version) if row.cuda == cudnn.major(build.cuda)), None)
        build.accelerator, build.evidence, build.kernels = "cuda", holder.facts.metadata, installation.kernels(caller)
        usual_cudnn = "8.0" if cudnn.major(build.cuda) == "11" else None
        build.cudnn = build.cudnn or (row.cudnn if row else usual_cudnn)
        build.lacks_compiler = not _has_ptxas(present)
        start_up = "".join(peek(path) for path in holder.paths_ending("/__init__.py") if "jax_plugins" in path)
        return Linkage(build, holder.facts, caller, LOADED_BY_NAME, start_up)

    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        build = Build("jax", distribution.name, distribution.version, "unknown")
        cuda_extras = {extra for extra in order.extras if "cuda" in extra}
        majors = [_major_of(extra) for extra in cuda_extras if _has_extra(build.version, extra)]
        majors += plugin_majors(each.name for each in snapshot.distributions)
        jaxlibs = (each.version for each in snapshot.distributions if each.name == "jaxlib")
        majors += [tag[1] for version in jaxlibs if (tag := re.search(r"\+cuda(\d\d)", version))]
        if snapshot.interpreter.windows:
            majors = []
        if row := next((row for row in jax_rows(build.version) if row.cuda in majors), None):
            build.accelerator, build.cuda, build.cudnn = "cuda", row.cuda, row.cudnn
            build.kernels = [f"compute_{row.min_sm}"]  # JAX's manual promises every card from that one on
        elif not order.variant and not majors and order.extras <= {"cpu", *cuda_extras}:
            build.accelerator = "cpu"
        return build

    def published(self, build: Build, setting: Setting) -> list[Build]:
        """Its own release comes first, then the later ones, and the earlier ones last."""
        if setting.python.windows or any(map(is_jetson, setting.capabilities)):
            return []
        later = [release for release in _releases() if numbers(release) > numbers(build.version)]
        earlier = [release for release in _releases() if numbers(release) < numbers(build.version)]
        # The cuDNN wheels of two major releases of CUDA overwrite each other, so torch's is preferred.
        torchs_cuda = next((other.cuda for other in setting.snapshot.builds if other.framework == "torch"), None)
        builds = []
        for release in (build.version, *later, *reversed(earlier)):
            for row in sorted(jax_rows(release), key=lambda row: row.cuda != cudnn.major(torchs_cuda)):
                if row.extra and numbers(setting.python.version) >= numbers(row.python_min):
                    builds.append(Build("jax", "jax", release, "cuda", row.cuda, row.cudnn, [f"compute_{row.min_sm}"]))
        return builds

    def way_to(self, wanted: Build, build: Build, setting: Setting) -> Way:
        return _way(wanted, f"=={wanted.version}", setting, chosen=wanted.version != build.version)

    def replacement(self, build: Build, setting: Setting, fitting: list[Build]) -> Fix | None:
        if setting.python.windows:
            return advice("jaxlib's Windows wheels (0.4.13 on, for Python 3.9 on) are CPU-only; run it under WSL2")
        if any(map(is_jetson, setting.capabilities)):
            return advice("build jaxlib for your JetPack release; JAX's own wheels are for servers and desktops")
        for wanted in fitting:
            if (wanted.version, wanted.cuda) == (build.version, cudnn.major(build.cuda)):
                return None
            if numbers(wanted.version) >= numbers(build.version):
                way = self.way_to(wanted, build, setting)
                return repair(way.summary, way.remedy)
        return None

    def releases_for_cudnn(self, build: Build, setting: Setting, fitting: list[Build], cudnn_range: str) -> list[Way]:
        releases = _releases()
        here = sum(numbers(release) <= numbers(build.version) for release in releases) - 1
        takers = {jax.version: jax for jax in fitting if can_both_hold(cudnn.accepted(jax.cudnn or ""), cudnn_range)}
        for index in sorted(range(len(releases)), key=lambda index: abs(index - here)):
            if index != here and releases[index] in takers:
                # A row holds up to the next one's release, so going back takes the last release before that.
                specifier = f"<{releases[index + 1]},>={releases[index]}" if index < here else f"=={releases[index]}"
                return [_way(takers[releases[index]], specifier, setting)]
        return []

    def wheels_extra(self, build: Build) -> tuple[str, str]:
        return f"jax-cuda{build.cuda}-plugin", "with-cuda"


def _major_of(extra: str) -> str:
    found = re.search(r"cuda(\d\d)", extra)
    return found[1] if found else "12"


def _has_extra(version: str, extra: str) -> bool:
    """Installers pass over an extra that a release has dropped with only a warning, and so leave jax on the CPU."""
    if extra.endswith("pip") and numbers(version) >= _FIRST_WITHOUT_PIP_EXTRAS:
        return False
    return int(_major_of(extra)) >= min((int(row.cuda) for row in jax_rows(version)), default=0)


def plugin_majors(names: Iterable[str]) -> list[str]:
    """List the major releases of CUDA for which there is a plugin among these distributions."""
    return sorted({found[1] for name in names if (found := CUDA_PLUGIN.fullmatch(name))})


def takes_plugin(jaxlib: str, plugin: str, jax_accepts: str) -> bool:
    """Tell whether a plugin works beside that jaxlib. `jax_accepts` is the range of jaxlib that jax runs on.

    An older jaxlib loads any plugin, and jax's own extras pair it with those in the same range: jax[cuda12]==0.4.35
    installs jaxlib 0.4.34 and the plugin 0.4.35.
    """
    return plugin == jaxlib or (numbers(jaxlib) < _FIRST_STRICT_JAXLIB and allows(jax_accepts, plugin))


def _releases() -> list[str]:
    """List the releases with which the needs of JAX's CUDA builds changed."""
    return list(dict.fromkeys(row.release for row in table(JaxBuild)))


def _way(wanted: Build, specifier: str, setting: Setting, *, chosen: bool = False) -> Way:
    cuda, requirement = wanted.cuda or "", f"jax[cuda{wanted.cuda}]{specifier}"
    limits = cudnn.limit(cuda, setting.capabilities)
    if wanted.cudnn and cudnn.major(wanted.cudnn) == "8":  # the first extras set no upper bound, and would bring 9
        limits = (f"{cudnn.wheel(cuda)}{cudnn.accepted(wanted.cudnn)}",)
    other_plugins = tuple(name for name in setting.packages.by_name if plugin_majors([name]) not in ([], [cuda]))
    remedy = Remedy((requirement, *limits), remove=other_plugins, option=requirement if chosen else None)
    return Way(f"install {requirement}", remedy)


def _has_ptxas(installed: Iterable[str]) -> bool:
    roots = [os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_ROOT", "CUDA_DIR", "CUDA_PATH", "CONDA_PREFIX")]
    folders = [os.path.join(root, "bin") for root in [*filter(None, roots), "/usr/local/cuda", "/opt/cuda"]]
    return (
        any(name.startswith("nvidia-cuda-nvcc") for name in installed)
        or "xla_gpu_cuda_data_dir" in os.environ.get("XLA_FLAGS", "")
        or bool(shutil.which("ptxas") or shutil.which("ptxas", path=os.pathsep.join(folders)))
    )
