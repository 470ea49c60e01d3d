"""PyTorch. Each release has several builds, one on PyPI and the others on indexes of PyTorch's own."""

import re

from rldoctor.base.text.reading import peek
from rldoctor.hardware.catalogue import fitting_torch, has_tagged_companions, is_jetson, torch_rows, variant_cuda
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.base import Framework, Installation, Linkage, Order, Setting, Way
from rldoctor.hardware.frameworks.reading import assigned, lowest_cudnn, minor_release
from rldoctor.matrices.lookup import numbers
from rldoctor.matrices.tables import EarlyTorch, TorchBuild, table
from rldoctor.model.evidence import tables_describe
from rldoctor.model.findings import Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows, covers, public
from rldoctor.model.snapshot import Build, Distribution, Snapshot

COMPANIONS = ("torchvision", "torchaudio")  # each refuses to load beside a torch for another CUDA
_CANDIDATES_OF_EACH_KIND = 3


class Torch(Framework):
    name = "torch"

    def read(self, installation: Installation) -> Linkage:
        torch, python = installation.present["torch"], installation.interpreter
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
            build.accelerator, build.cuda = "cuda", cuda
            build.kernels, build.cudnn = installation.kernels(caller), lowest_cudnn(torch.facts)
            if not build.kernels and tables_describe(torch.facts):
                rows = torch_rows(build.version, arm=python.linux_on_arm)
                build.kernels = next((list(row.kernels) for row in rows if variant_cuda(row.variant) == cuda), [])
            return Linkage(build, torch.facts, caller, loader_source=peek(torch.path("torch/__init__.py")))
        return Linkage(build, torch.facts)

    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        python = snapshot.interpreter
        build = Build("torch", distribution.name, distribution.version, "unknown")
        variant = build.version.partition("+")[2] or order.variant or ("cpu" if python.windows else "")
        rows = torch_rows(build.version, arm=python.linux_on_arm)
        row = next((row for row in rows if (row.variant == variant if variant else row.on_pypi)), None)
        if row:
            build.accelerator, build.cuda, build.kernels = "cuda", variant_cuda(row.variant), list(row.kernels)
            build.cudnn = row.cudnn or None
        elif variant.startswith(("rocm", "xpu")):
            build.accelerator = "rocm" if variant.startswith("rocm") else "xpu"
        elif variant[2:].isdigit():
            build.accelerator, build.cuda = "cuda", variant_cuda(variant)
        elif variant == "cpu" or (not variant and python.linux_on_arm and torch_rows(build.version)):
            build.accelerator = "cpu"
        elif early := next((row for row in table(EarlyTorch) if covers(row.releases, build.version)), None):
            build.accelerator, build.cuda = "cuda", early.newest_cuda if variant == "conda" else early.pypi_cuda
        return build

    def replacement(self, build: Build, setting: Setting) -> Fix | None:
        rows = _fitting(build, setting)
        sharing = [each for each in setting.snapshot.builds if each is not build and cudnn.comes_from_wheel(each)]
        agreeing = [row for row in rows if all(_can_share(row, other) for other in sharing)]
        if ways := _ways(agreeing or rows, build, setting):
            return repair(ways[0].summary, *(way.remedy for way in ways))
        if any(map(is_jetson, setting.capabilities)):
            return advice(
                "install NVIDIA's torch for your JetPack release; PyTorch's own wheels have no Jetson kernels"
            )
        return None

    def releases_for_cudnn(self, build: Build, setting: Setting, cuda: str, cudnn_range: str) -> list[Way]:
        rows = [row for row in _fitting(build, setting) if _pins(row, cuda, cudnn_range)]
        installed = (minor_release(build.version), build.cuda)
        return _ways(
            [r for r in rows if (minor_release(r.release), variant_cuda(r.variant)) != installed], build, setting
        )


def _fitting(build: Build, setting: Setting) -> list[TorchBuild]:
    python = setting.python
    return fitting_torch(
        build.version,
        python.version,
        setting.driver,
        setting.capabilities,
        windows=python.windows,
        arm=python.linux_on_arm,
    )


def _pins(row: TorchBuild, cuda: str | None, cudnn_range: str) -> bool:
    same_cuda = cudnn.major(variant_cuda(row.variant)) == cudnn.major(cuda)
    return same_cuda and bool(row.cudnn) and allows(cudnn_range, row.cudnn)


def _can_share(row: TorchBuild, other: Build) -> bool:
    return _pins(row, other.cuda, cudnn.accepted(other.cudnn) if other.cudnn else "")


def _ways(rows: list[TorchBuild], build: Build, setting: Setting) -> list[Way]:
    """Offer the nearest few builds, and the nearest few of PyPI's in case PyTorch's index is out of reach."""
    on_pypi = [row for row in rows if row.on_pypi][:_CANDIDATES_OF_EACH_KIND]
    return [_way(row, build, setting) for row in rows if row in on_pypi or row in rows[:_CANDIDATES_OF_EACH_KIND]]


def _way(row: TorchBuild, build: Build, setting: Setting) -> Way:
    """Offer that build with its companions. Within the same minor release, torch keeps its patch number."""
    same_minor = numbers(build.version)[:2] == numbers(row.release)[:2]
    release = public(build.version) if same_minor else row.release
    variant = None if row.on_pypi and not setting.python.windows else row.variant
    companions = companions_for(release, variant, setting)
    remedy = Remedy(
        require=(_exactly("torch", release, variant), *companions.require),
        reinstall=companions.reinstall,
        torch_variant=variant,
    )
    name = f"{release}+{variant}" if variant else release
    return Way(f"install torch {name}, built for CUDA {variant_cuda(row.variant)}", remedy)


def companions_for(release: str, variant: str | None, setting: Setting) -> Remedy:
    """Require the installed companions in the builds that go with that torch. No variant means PyPI's build."""
    rows = sorted(torch_rows(release), key=lambda row: row.variant != variant if variant else not row.on_pypi)
    untagged = variant and setting.python.linux_on_arm and not has_tagged_companions(release)
    require, reinstall = [], []
    for name in COMPANIONS:
        installed, listed = setting.packages.by_name.get(name), getattr(rows[0], name) if rows else ""
        if not installed or not listed:
            continue
        if release == rows[0].release:
            version = listed
        elif _goes_with(installed, listed, release, setting):
            version = public(installed.version)
        else:  # the table knows only the last patch, so the index's metadata has to choose
            require.append(f"{name}=={minor_release(listed)}.*")
            continue
        require.append(_exactly(name, version, None if untagged else variant))
        if untagged and installed.version == version:
            reinstall.append(name)
    return Remedy(require=tuple(require), reinstall=tuple(reinstall), torch_variant=variant)


def _goes_with(companion: Distribution, listed: str, release: str, setting: Setting) -> bool:
    needs = [need for need in setting.packages.needs[companion.name] if need.name == "torch"]
    wanted = [public(clause.version) for need in needs for clause in need.specifier if clause.operator == "=="]
    return minor_release(companion.version) == minor_release(listed) and set(wanted) <= {release}


def _exactly(name: str, release: str, variant: str | None) -> str:
    """Select one build alone. `==2.6.0` would be content with an installed 2.6.0+cpu."""
    return f"{name}=={release}+{variant}" if variant else f"{name}==={release}"
