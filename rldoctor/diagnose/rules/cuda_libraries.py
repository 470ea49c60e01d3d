"""The CUDA libraries that a framework would really load."""

from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.cuda_builds import about
from rldoctor.diagnose.rules.files import file_name
from rldoctor.diagnose.rules.sharing import in_agreement
from rldoctor.hardware import frameworks
from rldoctor.hardware.fit import fit
from rldoctor.hardware.frameworks import cudnn
from rldoctor.matrices.lookup import cuda_files, numbers
from rldoctor.model.findings import Finding, Fix, Remedy, advice, repair
from rldoctor.model.requirements import parsed
from rldoctor.model.snapshot import Build, CudaLibrary
from rldoctor.registry.rules import Case, Layer, Role, rule

_CUDNN_ARCHIVE = "https://developer.nvidia.com/rdp/cudnn-archive"
_TOOLKIT_ARCHIVE = "https://developer.nvidia.com/cuda-toolkit-archive"


def _folder(path: str) -> str:
    return path[: -len(file_name(path)) - 1]


def _folders_elsewhere(libraries: list[CudaLibrary]) -> tuple[str, ...]:
    """Return the folders, out of the loader's reach, that hold the right files."""
    return tuple(dict.fromkeys(_folder(library.elsewhere[0]) for library in libraries))


def _wheel(library: CudaLibrary, build: Build) -> str | None:
    """Return a requirement for NVIDIA's wheel of that library. For cuDNN it starts no lower than the build's own."""
    row = cuda_files(build.cuda or "", build.cudnn).get(library.library)
    if not row or not row.wheel:
        return None
    requirement = parsed(row.wheel)
    if not requirement:
        return None
    if library.library != "cudnn" or not build.cudnn:
        return str(requirement)
    floors = []
    ceiling = ""
    for clause in requirement.specifier:
        if clause.operator == ">=":
            floors.append(clause.version)
        else:
            ceiling += f",{clause}"
    floor = max(build.cudnn, *floors, key=numbers)
    return f"{requirement.name}>={floor}{ceiling}"


def _own_extra(build: Build, case: Case) -> str | None:
    """Return the requirement by which the framework itself asks for NVIDIA's wheels."""
    name, extra = frameworks.BY_NAME[build.framework].wheels_extra(build) or ("", "")
    holder = case.packages.by_name.get(name)
    if holder and case.packages.declared(holder, extra):
        return f"{name}[{extra}]=={holder.version}"
    return None


def _supply(libraries: list[CudaLibrary], build: Build, case: Case, *, whole: bool = False) -> Fix:
    """Put the right files in the build's reach, from inside the environment where that can work."""
    windows = case.python.windows
    limit = cudnn.limit(build.cuda or "0", case.capabilities)
    strays = tuple(library.path for library in libraries if library.stray and library.path)
    wheels = []
    for library in libraries:
        wheel = _wheel(library, build)
        if wheel:
            wheels.append(wheel)
    in_the_way = _first_outsider(libraries)
    if not windows and in_the_way and in_the_way.via != "the system":
        summary = f"remove {in_the_way.path} or take its folder off {in_the_way.via}"
        if not in_the_way.elsewhere:
            summary += f", then install {listed(wheels) or 'the real one'}"
        return advice(summary)
    if windows and all(library.elsewhere for library in libraries):
        folders = _folders_elsewhere(libraries)
        return repair(f"put {listed(folders)} in this environment's reach", Remedy(expose=folders, delete=strays))
    extra = _own_extra(build, case)
    remedies = []
    if extra and whole:
        remedies.append(Remedy(require=(extra, *limit), delete=strays))
    finds_wheels = extra or case.described or not frameworks.BY_NAME[build.framework].wheels_extra(build)
    if len(wheels) == len(libraries) and (windows or finds_wheels):
        # Linux builds look in the wheels' folders by themselves.
        folders = (f"{case.python.site[0]}\\nvidia\\*\\bin",) if windows else ()
        remedies.append(Remedy(require=(*wheels, *limit), delete=strays, expose=folders))
    if remedies:
        removal = f"delete {listed(map(file_name, strays))}, " if strays else ""
        return in_agreement(repair(f"{removal}install {listed(remedies[0].require)}", *remedies), build, case)
    return _from_outside(libraries, build, case)


def _first_outsider(libraries: list[CudaLibrary]) -> CudaLibrary | None:
    """Return the first library that would load from a file that is neither a distribution's nor a stray."""
    for library in libraries:
        if library.path and not library.stray and not library.owner:
            return library
    return None


def _from_outside(libraries: list[CudaLibrary], build: Build, case: Case) -> Fix:
    """Say how to get the libraries where no wheel can bring them."""
    if all(library.elsewhere for library in libraries):
        folders = ":".join(_folders_elsewhere(libraries))
        return advice(f"add {folders} to LD_LIBRARY_PATH")
    only_cudnn = all(library.library == "cudnn" for library in libraries)
    summary = f"install cuDNN {build.cudnn} for CUDA {build.cuda} from {_CUDNN_ARCHIVE}"
    if only_cudnn:
        return advice(summary)
    summary += f" and CUDA {build.cuda} from {_TOOLKIT_ARCHIVE}"
    present: set[str] = set()
    for library in build.libraries:
        present.update(map(file_name, library.other_versions))
    way = frameworks.BY_NAME[build.framework].release_for_toolkit(build, case, fit(build, case), present)
    if way:
        return repair(f"{summary}; or {way.summary}", way.remedy)
    return advice(summary)


@rule("cuda-library-renamed", Layer.CUDA, Role.EITHER)
def cuda_library_renamed(case: Case) -> Iterator[Finding]:
    """A library was renamed or linked to the name that the framework asked for.

    That quiets the warning and lists the GPU. The first convolution then fails, or is wrong.
    """
    for build in case.cuda_builds:
        for library in build.libraries:
            if library.true_name in (None, library.file):
                continue
            # A link from one minor release's name to another's is NVIDIA's own practice.
            if library.file.startswith(f"{library.true_name}."):
                continue
            if library.true_name:
                version = f" (cuDNN {library.version})" if library.version else ""
                really = f"a renamed {library.true_name}{version}"
            else:
                really = f"not {library.library} at all"
            cause = f"{build} asks for {library.file} and gets {library.path}, which is really {really}."
            title = f"{library.file} is not what its name says"
            yield about(build, case, title, cause, _supply([library], build, case), breaks=True)


@rule("cuda-library-missing", Layer.CUDA, Role.EITHER)
def cuda_library_missing(case: Case) -> Iterator[Finding]:
    """The framework loads CUDA's libraries by name as it starts. If one is not found it goes on with the CPU."""
    for build in case.cuda_builds:
        probe = case.probe(build.distribution)
        if probe and probe.gpu:
            continue
        missing = [library for library in build.libraries if not library.path]
        if missing:
            yield _libraries_missing(missing, build, case)
        elif build.lacks_compiler:
            yield _compiler_missing(build, case)


def _libraries_missing(missing: list[CudaLibrary], build: Build, case: Case) -> Finding:
    title = f"{build.framework} can't find its CUDA libraries"
    files = [library.file for library in missing]
    cause = f"{build} needs CUDA {build.cuda} and cuDNN {build.cudnn}, and finds no {listed(files, 8)}."
    others = [file_name(library.other_versions[0]) for library in missing if library.other_versions]
    if others:
        cause += f" It finds {listed(others, 8)} instead, of another release."
    fix = _supply(missing, build, case, whole=True)
    breaks = bool(others)  # a toolkit was set up for it, and is the wrong one
    return about(build, case, title, cause, fix, breaks=breaks)


def _compiler_missing(build: Build, case: Case) -> Finding:
    extra = _own_extra(build, case)
    if extra:
        fix = in_agreement(repair(f"install {extra}", Remedy(require=(extra,))), build, case)
    else:
        fix = advice("install the CUDA toolkit")
    cause = f"{build} compiles its kernels with nvcc's ptxas, and finds none."
    return about(build, case, f"{build.framework} can't find the CUDA compiler", cause, fix, breaks=False)


@rule("cudnn-mismatch", Layer.CUDA, Role.EITHER)
def cudnn_mismatch(case: Case) -> Iterator[Finding]:
    """The cuDNN that would load must have the build's major release, at least its minor one, and support the card.

    Frameworks check this at the first convolution, so a clean import proves nothing. torch refuses cuDNN 9.11 and
    later on every card before Turing.
    """
    for build in case.cuda_builds:
        for library in build.libraries:
            if not library.version or library.true_name not in (None, library.file):
                continue
            found = numbers(library.version)[:2]
            wanted = numbers(build.cudnn or "")[:2]
            source = f"cuDNN {library.version} from {library.owner or library.path}"
            lowest_sm = cudnn.lowest_sm(library.version, build.framework)
            unsupported = [gpu for gpu in case.gpus if gpu.sm and gpu.sm < lowest_sm]
            if wanted and (found[0] != wanted[0] or found < wanted):
                cause = f"{build} was built with cuDNN {build.cudnn}, and would load {source}."
                fix = _supply([library], build, case)
            elif unsupported:
                cause = f"{build} would load {source}, in which support for the {unsupported[0].name} is dropped."
                fix = _cudnn_for_old_cards(library, build, case)
            else:
                continue
            also = (library.owner,) if library.owner else ()
            yield about(build, case, f"{build.framework} has the wrong cuDNN", cause, fix, breaks=True, also=also)


def _cudnn_for_old_cards(library: CudaLibrary, build: Build, case: Case) -> Fix:
    """Offer the last cuDNN that supports old cards. That is automatic only where a distribution owns the library."""
    summary = f"install cuDNN {cudnn.last_for_old_cards()}"
    if library.owner:
        limit = cudnn.limit(build.cuda or "0", case.capabilities)
        if limit:
            return repair(summary, Remedy(require=limit))
    return advice(summary)
