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
_FIRST_WITHOUT_PIP_EXTRAS = (0, 6)  # such as cuda12_pip
# jaxlib/plugin_support.py, which refuses a plugin of any other release, is in the wheels from this release on.
_FIRST_STRICT_JAXLIB = (0, 5, 3)
_CUDA_TAG = re.compile(r"\+cuda(\d\d)(\d?)(?:\.cudnn(\d)(\d*))?")  # as in jaxlib 0.4.7+cuda11.cudnn86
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
        jax = present["jax"]
        jaxlib = present.get("jaxlib")
        build = Build("jax", "jax", jax.facts.version, "cpu" if jaxlib else "unknown")
        build.minimum_jaxlib = assigned("_minimum_jaxlib_version", peek(jax.path("jax/version.py")))
        tag = _CUDA_TAG.search(jaxlib.facts.version) if jaxlib else None
        if majors := plugin_majors(present):
            build.cuda = majors[-1]
            plugin = present.get(f"jax-cuda{build.cuda}-plugin")
            runtime = present.get(f"jax-cuda{build.cuda}-pjrt")
            if plugin:
                build.cudnn = lowest_cudnn(plugin.facts)
            holder = runtime or plugin or jax
            caller = holder.binary("xla_cuda_plugin.so")
        elif jaxlib and (tag or jaxlib.binary("cuda_plugin_extension", "_cublas", "cublas_kernels")):
            holder = jaxlib  # from before there were plugins
            caller = jaxlib.binary("xla_extension")
            if tag:
                _read_tag(build, tag)
        else:
            build.accelerator = _other_accelerator(present) or build.accelerator
            return Linkage(build, jax.facts)
        build.accelerator = "cuda"
        build.evidence = holder.facts.metadata
        build.kernels = installation.kernels(caller)
        build.cudnn = build.cudnn or _usual_cudnn(build)
        build.lacks_compiler = not _has_ptxas(present)
        start_up = "".join(peek(path) for path in holder.paths_ending("/__init__.py") if "jax_plugins" in path)
        return Linkage(build, holder.facts, caller, LOADED_BY_NAME, start_up)

    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        build = Build("jax", distribution.name, distribution.version, "unknown")
        cuda_extras = {extra for extra in order.extras if "cuda" in extra}
        majors = [_major_of(extra) for extra in cuda_extras if _has_extra(build.version, extra)]
        majors += _majors_among(snapshot.distributions)
        if snapshot.interpreter.windows:
            majors = []
        for row in jax_rows(build.version):
            if row.cuda in majors:
                build.accelerator = "cuda"
                build.cuda = row.cuda
                build.cudnn = row.cudnn
                build.kernels = [f"compute_{row.min_sm}"]  # JAX's manual promises every card from that one on
                return build
        if not order.variant and not majors and order.extras <= {"cpu", *cuda_extras}:
            build.accelerator = "cpu"
        return build

    def published(self, build: Build, setting: Setting) -> list[Build]:
        """List the builds of its own release first, then those of later ones, and those of earlier ones last."""
        if setting.python.windows or any(map(is_jetson, setting.capabilities)):
            return []
        later = [release for release in _releases() if numbers(release) > numbers(build.version)]
        earlier = [release for release in _releases() if numbers(release) < numbers(build.version)]
        # The cuDNN wheels of two major releases of CUDA overwrite each other, so torch's is preferred.
        torchs_major = cudnn.major(_torchs_cuda(setting.snapshot))
        builds = []
        for release in (build.version, *later, *reversed(earlier)):
            for row in sorted(jax_rows(release), key=lambda row: row.cuda != torchs_major):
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
        # This is the index of the release whose row holds for the installed one.
        here = sum(numbers(release) <= numbers(build.version) for release in releases) - 1
        takers = {jax.version: jax for jax in fitting if can_both_hold(cudnn.accepted(jax.cudnn or ""), cudnn_range)}
        for index in sorted(range(len(releases)), key=lambda index: abs(index - here)):
            release = releases[index]
            if index == here or release not in takers:
                continue
            if index < here:
                # A row holds up to the next one's release, so going back takes the last release before that.
                specifier = f"<{releases[index + 1]},>={release}"
            else:
                specifier = f"=={release}"
            return [_way(takers[release], specifier, setting)]
        return []

    def wheels_extra(self, build: Build) -> tuple[str, str]:
        return f"jax-cuda{build.cuda}-plugin", "with-cuda"


def _read_tag(build: Build, tag: re.Match[str]) -> None:
    """Set the build's CUDA and cuDNN from the tag in jaxlib's version."""
    cuda_major, cuda_minor, cudnn_major, cudnn_minor = tag.groups()
    build.cuda = f"{cuda_major}.{cuda_minor}" if cuda_minor else cuda_major
    if cudnn_major:
        build.cudnn = f"{cudnn_major}.{cudnn_minor or 0}"


def _other_accelerator(installed: Iterable[str]) -> Accelerator | None:
    """Name the accelerator of a plugin that is not for CUDA, if one is installed."""
    for prefix, accelerator in _OTHER_PLUGINS.items():
        if any(name.startswith(prefix) for name in installed):
            return accelerator
    return None


def _usual_cudnn(build: Build) -> str | None:
    """Give the cuDNN of a build whose files do not name one."""
    cuda_major = cudnn.major(build.cuda)
    for row in jax_rows(build.version):
        if row.cuda == cuda_major:
            return row.cudnn
    return "8.0" if cuda_major == "11" else None


def _majors_among(distributions: list[Distribution]) -> list[str]:
    """List the major releases of CUDA that the plugins, or the tag in jaxlib's version, are for."""
    majors = plugin_majors(distribution.name for distribution in distributions)
    for distribution in distributions:
        if distribution.name == "jaxlib":
            tag = _CUDA_TAG.search(distribution.version)
            if tag:
                majors.append(tag[1])
    return majors


def _torchs_cuda(snapshot: Snapshot) -> str | None:
    for build in snapshot.builds:
        if build.framework == "torch":
            return build.cuda
    return None


def _major_of(extra: str) -> str:
    found = re.search(r"cuda(\d\d)", extra)
    return found[1] if found else "12"


def _has_extra(version: str, extra: str) -> bool:
    """Tell whether that release still has the extra.

    Installers pass over an extra that a release has dropped with only a warning, and so leave jax on the CPU.
    """
    if extra.endswith("pip") and numbers(version) >= _FIRST_WITHOUT_PIP_EXTRAS:
        return False
    oldest_major = min((int(row.cuda) for row in jax_rows(version)), default=0)
    return int(_major_of(extra)) >= oldest_major


def plugin_majors(names: Iterable[str]) -> list[str]:
    """List the major releases of CUDA for which there is a plugin among these distributions."""
    majors = set()
    for name in names:
        found = CUDA_PLUGIN.fullmatch(name)
        if found:
            majors.add(found[1])
    return sorted(majors)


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
    cuda = wanted.cuda or ""
    requirement = f"jax[cuda{wanted.cuda}]{specifier}"
    limits = cudnn.limit(cuda, setting.capabilities)
    if wanted.cudnn and cudnn.major(wanted.cudnn) == "8":  # the first extras set no upper bound, and would bring 9
        limits = (f"{cudnn.wheel(cuda)}{cudnn.accepted(wanted.cudnn)}",)
    other_plugins = tuple(name for name in setting.packages.by_name if plugin_majors([name]) not in ([], [cuda]))
    remedy = Remedy((requirement, *limits), remove=other_plugins, option=requirement if chosen else None)
    return Way(f"install {requirement}", remedy)


def _has_ptxas(installed: Iterable[str]) -> bool:
    if any(name.startswith("nvidia-cuda-nvcc") for name in installed):
        return True
    if "xla_gpu_cuda_data_dir" in os.environ.get("XLA_FLAGS", ""):
        return True
    roots = [os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_ROOT", "CUDA_DIR", "CUDA_PATH", "CONDA_PREFIX")]
    roots += ["/usr/local/cuda", "/opt/cuda"]
    folders = [os.path.join(root, "bin") for root in roots if root]
    return bool(shutil.which("ptxas") or shutil.which("ptxas", path=os.pathsep.join(folders)))
