"""PyTorch. Each release has several builds, one on PyPI and the others on indexes of PyTorch's own."""

import re
from dataclasses import replace

from rldoctor.base.text.reading import peek
from rldoctor.hardware.catalogue import (
    has_python,
    has_tagged_companions,
    is_jetson,
    torch_builds,
    torch_rows,
    variant_cuda,
)
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.base import Framework, Installation, Linkage, Order, Setting, Way
from rldoctor.hardware.frameworks.reading import assigned, lowest_cudnn, minor_release
from rldoctor.matrices.lookup import numbers, toolkit
from rldoctor.matrices.tables import EarlyTorch, TorchBuild, table
from rldoctor.model.evidence import tables_describe
from rldoctor.model.findings import Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows, covers, public
from rldoctor.model.snapshot import Build, Distribution, Interpreter, Snapshot

COMPANIONS = ("torchvision", "torchaudio")  # each refuses to load beside a torch for another CUDA
_CANDIDATES_OF_EACH_KIND = 3
_FIRST_WITHOUT_CU102_ON_WINDOWS = (1, 11)  # https://github.com/pytorch/pytorch/issues/65648
_FIRST_TORCHAUDIO_WITH_CUDA = (0, 10)  # https://pytorch.org/get-started/previous-versions/


class Torch(Framework):
    name = "torch"

    def read(self, installation: Installation) -> Linkage:
        torch = installation.present["torch"]
        python = installation.interpreter
        path = torch.path("torch/version.py")
        source = re.sub(r"(?m)^__all__.*", "", peek(path))
        build = Build("torch", torch.facts.name, torch.facts.version, "cpu" if source else "unknown", evidence=path)
        if assigned("hip", source):
            build.accelerator = "rocm"
        elif assigned("xpu", source):
            build.accelerator = "xpu"
        elif python.platform == "darwin" and python.markers["platform_machine"] == "arm64":
            build.accelerator = "metal"
        elif cuda := assigned("cuda", source):
            caller = torch.binary("libtorch_cuda_cu.so", "libtorch_cuda.so", "torch_cuda.dll", "libtorch.so")
            build.accelerator = "cuda"
            build.cuda = cuda
            build.kernels = installation.kernels(caller)
            build.cudnn = lowest_cudnn(torch.facts)
            if not build.kernels and tables_describe(torch.facts):
                build.kernels = _listed_kernels(build.version, cuda, python)
            return Linkage(build, torch.facts, caller, loader_source=peek(torch.path("torch/__init__.py")))
        return Linkage(build, torch.facts)

    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        python = snapshot.interpreter
        build = Build("torch", distribution.name, distribution.version, "unknown")
        variant = build.version.partition("+")[2] or order.variant or ""
        if not variant and python.windows:
            variant = "cpu"
        row = _listed_build(build.version, variant, python)
        if row:
            build.accelerator = "cuda"
            build.cuda = variant_cuda(row.variant)
            build.kernels = list(row.kernels)
            build.cudnn = row.cudnn or None
        elif variant.startswith("rocm"):
            build.accelerator = "rocm"
        elif variant.startswith("xpu"):
            build.accelerator = "xpu"
        elif variant[2:].isdigit():  # such as cu126
            build.accelerator = "cuda"
            build.cuda = variant_cuda(variant)
        elif variant == "cpu" or (not variant and python.linux_on_arm and torch_rows(build.version)):
            build.accelerator = "cpu"
        elif early := _early_release(build.version):
            build.accelerator = "cuda"
            build.cuda = early.newest_cuda if variant == "conda" else early.pypi_cuda
        return build

    def published(self, build: Build, setting: Setting) -> list[Build]:
        """List the builds, those of the nearest release first.

        Within each release PyPI's build comes first. Within its own minor release, torch keeps its patch number.
        """
        python = setting.python
        releases = list(dict.fromkeys(numbers(row.release)[:2] for row in table(TorchBuild)))
        own_minor = numbers(build.version)[:2]
        if build.version:
            here = sum(release < own_minor for release in releases)
        else:
            here = len(releases)

        def nearness(row: TorchBuild) -> tuple[int, bool]:
            position = releases.index(numbers(row.release)[:2])
            return abs(position - here), not row.on_pypi

        rows = [row for row in reversed(torch_builds(python.linux_on_arm)) if _is_published_for(row, setting)]
        rows.sort(key=nearness)
        builds = []
        for row in rows:
            is_same_minor = numbers(row.release)[:2] == own_minor
            version = public(build.version) if is_same_minor else row.release
            if python.windows or not row.on_pypi:
                version += f"+{row.variant}"
            cuda = variant_cuda(row.variant)
            builds.append(Build("torch", "torch", version, "cuda", cuda, row.cudnn or None, list(row.kernels)))
        return builds

    def way_to(self, wanted: Build, build: Build, setting: Setting) -> Way:
        release, _, variant = wanted.version.partition("+")
        companions = companions_for(release, variant or None, setting)
        remedy = replace(companions, require=(_exactly("torch", release, variant), *companions.require))
        return Way(f"install torch {wanted.version}, built for CUDA {wanted.cuda}", remedy)

    def replacement(self, build: Build, setting: Setting, fitting: list[Build]) -> Fix | None:
        sharing = [other for other in setting.snapshot.builds if other is not build and cudnn.comes_from_wheel(other)]
        agreeing = []
        for torch in fitting:
            if all(_can_share(torch, other) for other in sharing):
                agreeing.append(torch)
        ways = self._nearest_ways(agreeing or fitting, build, setting)
        if ways:
            remedies = [way.remedy for way in ways]
            return repair(ways[0].summary, *remedies)
        if any(map(is_jetson, setting.capabilities)):
            return advice(
                "install NVIDIA's torch for your JetPack release; PyTorch's own wheels have no Jetson kernels"
            )
        return None

    def releases_for_cudnn(self, build: Build, setting: Setting, fitting: list[Build], cudnn_range: str) -> list[Way]:
        others = []
        for torch in fitting:
            is_installed = (minor_release(torch.version), torch.cuda) == (minor_release(build.version), build.cuda)
            if torch.cudnn and allows(cudnn_range, torch.cudnn) and not is_installed:
                others.append(torch)
        return self._nearest_ways(others, build, setting)

    def _nearest_ways(self, builds: list[Build], installed: Build, setting: Setting) -> list[Way]:
        """Offer the nearest few builds, and the nearest few of PyPI's in case PyTorch's index is out of reach."""
        on_pypi = [build for build in builds if "+" not in build.version]
        offered = [*builds[:_CANDIDATES_OF_EACH_KIND], *on_pypi[:_CANDIDATES_OF_EACH_KIND]]
        return [self.way_to(build, installed, setting) for build in builds if build in offered]


def _listed_kernels(version: str, cuda: str, python: Interpreter) -> list[str]:
    """Give the kernels that the table lists for that release's build for that CUDA."""
    for row in torch_rows(version, arm=python.linux_on_arm):
        if variant_cuda(row.variant) == cuda:
            return list(row.kernels)
    return []


def _listed_build(version: str, variant: str, python: Interpreter) -> TorchBuild | None:
    for row in torch_rows(version, arm=python.linux_on_arm):
        if _is_variant(row, variant):
            return row
    return None


def _is_variant(row: TorchBuild, variant: str | None) -> bool:
    """Tell whether the row is of that variant. No variant means PyPI's build."""
    return row.variant == variant if variant else row.on_pypi


def _early_release(version: str) -> EarlyTorch | None:
    for row in table(EarlyTorch):
        if covers(row.releases, version):
            return row
    return None


def _is_published_for(row: TorchBuild, setting: Setting) -> bool:
    python = setting.python
    if not row.kernels or not has_python(row, python.version):
        return False
    if python.windows:
        return row.variant != "cu102" or numbers(row.release) < _FIRST_WITHOUT_CU102_ON_WINDOWS
    if python.linux_on_arm:
        # A GB10 runs the sm_120 code of CUDA 12.8, but that release cannot compile the kernels made at run time.
        cuda = toolkit(variant_cuda(row.variant))
        return not cuda or not cuda.max_sm or all(sm <= cuda.max_sm for sm in setting.capabilities)
    return True


def _can_share(torch: Build, other: Build) -> bool:
    if cudnn.major(torch.cuda) != cudnn.major(other.cuda) or not torch.cudnn:
        return False
    return not other.cudnn or allows(cudnn.accepted(other.cudnn), torch.cudnn)


def companion_releases(name: str) -> dict[str, list[TorchBuild]]:
    """Give the releases of torchvision or torchaudio in the table, each with the builds of torch that it goes with."""
    found: dict[str, list[TorchBuild]] = {}
    for row in table(TorchBuild):
        found.setdefault(getattr(row, name), []).append(row)
    return found


def companions_for(release: str, variant: str | None, setting: Setting) -> Remedy:
    """Require the installed companions in the builds that go with that torch. No variant means PyPI's build."""
    rows = sorted(torch_rows(release), key=lambda row: not _is_variant(row, variant))
    untagged = variant and setting.python.linux_on_arm and not has_tagged_companions(release)
    require = []
    reinstall = []
    for name in COMPANIONS:
        installed = setting.packages.by_name.get(name)
        listed = getattr(rows[0], name) if rows else ""
        if not installed or not listed:
            continue
        if release == rows[0].release:
            version = listed
        elif _goes_with(installed, listed, release, setting):
            version = public(installed.version)
        else:  # the table knows only the last patch, so the index's metadata has to choose
            require.append(f"{name}=={minor_release(listed)}.*")
            continue
        is_tagged = has_torchs_tag(name, version, release, setting.python)
        require.append(_exactly(name, version, variant if is_tagged else None))
        if untagged and installed.version == version:
            reinstall.append(name)
    return Remedy(require=tuple(require), reinstall=tuple(reinstall), torch_variant=variant)


def has_torchs_tag(companion: str, version: str, torch_release: str, python: Interpreter) -> bool:
    """Tell whether PyTorch's indexes give this torchvision or torchaudio a tag such as +cu126, like its torch."""
    if python.linux_on_arm and not has_tagged_companions(torch_release):
        return False
    return companion != "torchaudio" or numbers(version) >= _FIRST_TORCHAUDIO_WITH_CUDA


def _goes_with(companion: Distribution, listed: str, release: str, setting: Setting) -> bool:
    """Tell whether an installed companion is of the listed minor release, and pins no torch but that release."""
    pinned: set[str] = set()
    for need in setting.packages.needs[companion.name]:
        if need.name == "torch":
            pinned.update(public(clause.version) for clause in need.specifier if clause.operator == "==")
    return minor_release(companion.version) == minor_release(listed) and pinned <= {release}


def _exactly(name: str, release: str, variant: str | None) -> str:
    """Select one build alone. `==2.6.0` would be content with an installed 2.6.0+cpu."""
    return f"{name}=={release}+{variant}" if variant else f"{name}==={release}"
