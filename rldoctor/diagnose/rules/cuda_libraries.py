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


def _wheel(library: CudaLibrary, build: Build) -> str | None:
    """A requirement for NVIDIA's wheel of that library."""
    row = cuda_files(build.cuda or "", build.cudnn).get(library.library)
    requirement = parsed(row.wheel) if row and row.wheel else None
    if requirement and library.library == "cudnn" and build.cudnn:
        floor = max(
            build.cudnn, *(each.version for each in requirement.specifier if each.operator == ">="), key=numbers
        )
        ceiling = "".join(f",{each}" for each in requirement.specifier if each.operator != ">=")
        return f"{requirement.name}>={floor}{ceiling}"
    return str(requirement) if requirement else None


def _own_extra(build: Build, case: Case) -> str | None:
    """The requirement by which the framework itself asks for NVIDIA's wheels."""
    name, extra = frameworks.BY_NAME[build.framework].wheels_extra(build) or ("", "")
    holder = case.packages.by_name.get(name)
    return f"{name}[{extra}]=={holder.version}" if holder and case.packages.declared(holder, extra) else None


def _supply(libraries: list[CudaLibrary], build: Build, case: Case, *, whole: bool = False) -> Fix:
    """Put the right files in the build's reach, from inside the environment where that can work."""
    windows, limit = case.python.windows, cudnn.limit(build.cuda or "0", case.capabilities)
    strays = tuple(each.path for each in libraries if each.stray and each.path)
    wheels = tuple(filter(None, (_wheel(each, build) for each in libraries)))
    in_the_way = [each for each in libraries if each.path and not each.stray and not each.owner and not windows]
    if in_the_way and in_the_way[0].via != "the system":
        first = in_the_way[0]
        then = "" if first.elsewhere else f", then install {listed(wheels) or 'the real one'}"
        return advice(f"remove {first.path} or take its folder off {first.via}{then}")
    if windows and all(each.elsewhere for each in libraries):
        folders = tuple(dict.fromkeys(_folder(each.elsewhere[0]) for each in libraries))
        return repair(f"put {listed(folders)} in this environment's reach", Remedy(expose=folders, delete=strays))
    extra = _own_extra(build, case)
    remedies = [Remedy(require=(extra, *limit), delete=strays)] if extra and whole else []
    finds_wheels = extra or case.described or not frameworks.BY_NAME[build.framework].wheels_extra(build)
    if len(wheels) == len(libraries) and (windows or finds_wheels):
        # Linux builds look in the wheels' folders by themselves.
        folders = (f"{case.python.site[0]}\\nvidia\\*\\bin",) if windows else ()
        remedies.append(Remedy(require=(*wheels, *limit), delete=strays, expose=folders))
    if remedies:
        removal = f"delete {listed(map(file_name, strays))}, " if strays else ""
        return in_agreement(repair(f"{removal}install {listed(remedies[0].require)}", *remedies), build, case)
    return _from_outside(libraries, build, case)


def _from_outside(libraries: list[CudaLibrary], build: Build, case: Case) -> Fix:
    if all(each.elsewhere for each in libraries):
        folders = ":".join(dict.fromkeys(_folder(each.elsewhere[0]) for each in libraries))
        return advice(f"add {folders} to LD_LIBRARY_PATH")
    only_cudnn = all(each.library == "cudnn" for each in libraries)
    summary = f"install cuDNN {build.cudnn} for CUDA {build.cuda} from {_CUDNN_ARCHIVE}"
    if only_cudnn:
        return advice(summary)
    summary += f" and CUDA {build.cuda} from {_TOOLKIT_ARCHIVE}"
    present = {file_name(path) for each in build.libraries for path in each.other_versions}
    way = frameworks.BY_NAME[build.framework].release_for_toolkit(build, case, fit(build, case), present)
    return repair(f"{summary}; or {way.summary}", way.remedy) if way else advice(summary)


@rule("cuda-library-renamed", Layer.CUDA, Role.EITHER)
def cuda_library_renamed(case: Case) -> Iterator[Finding]:
    """A library was renamed or linked to the name that the framework asked for.

    That quiets the warning and lists the GPU. The first convolution then fails, or is wrong.
    """
    for build in case.cuda_builds:
        for each in build.libraries:
            # A link from one minor release's name to another's is NVIDIA's own practice.
            if each.true_name not in (None, each.file) and not each.file.startswith(f"{each.true_name}."):
                version = f" (cuDNN {each.version})" if each.version else ""
                really = f"a renamed {each.true_name}{version}" if each.true_name else f"not {each.library} at all"
                cause = f"{build} asks for {each.file} and gets {each.path}, which is really {really}."
                title = f"{each.file} is not what its name says"
                yield about(build, case, title, cause, _supply([each], build, case), breaks=True)


@rule("cuda-library-missing", Layer.CUDA, Role.EITHER)
def cuda_library_missing(case: Case) -> Iterator[Finding]:
    """The framework loads CUDA's libraries by name as it starts. If one is not found it goes on with the CPU."""
    for build in case.cuda_builds:
        probe = case.probe(build.distribution)
        missing = [] if probe and probe.gpu else [each for each in build.libraries if not each.path]
        if missing:
            others = [file_name(path) for each in missing for path in each.other_versions[:1]]
            yield about(
                build,
                case,
                f"{build.framework} can't find its CUDA libraries",
                f"{build} needs CUDA {build.cuda} and cuDNN {build.cudnn}, and finds no "
                f"{listed((e.file for e in missing), 8)}."
                + (f" It finds {listed(others, 8)} instead, of another release." if others else ""),
                _supply(missing, build, case, whole=True),
                breaks=bool(others),  # a toolkit was set up for it, and is the wrong one
            )
        elif build.lacks_compiler and not (probe and probe.gpu):
            extra = _own_extra(build, case)
            fix = advice("install the CUDA toolkit")
            if extra:
                fix = in_agreement(repair(f"install {extra}", Remedy(require=(extra,))), build, case)
            cause = f"{build} compiles its kernels with nvcc's ptxas, and finds none."
            yield about(build, case, f"{build.framework} can't find the CUDA compiler", cause, fix, breaks=False)


@rule("cudnn-mismatch", Layer.CUDA, Role.EITHER)
def cudnn_mismatch(case: Case) -> Iterator[Finding]:
    """The cuDNN that would load must have the build's major release, at least its minor one, and support the card.

    Frameworks check this at the first convolution, so a clean import proves nothing. torch refuses cuDNN 9.11 and
    later on every card before Turing.
    """
    for build in case.cuda_builds:
        for each in (each for each in build.libraries if each.version and each.true_name in (None, each.file)):
            found, wanted = numbers(each.version or "")[:2], numbers(build.cudnn or "")[:2]
            source, also = f"cuDNN {each.version} from {each.owner or each.path}", (each.owner,) if each.owner else ()
            lowest_sm = cudnn.lowest_sm(each.version or "", build.framework)
            if wanted and (found[0] != wanted[0] or found < wanted):
                cause = f"{build} was built with cuDNN {build.cudnn}, and would load {source}."
                fix = _supply([each], build, case)
            elif unsupported := [gpu for gpu in case.gpus if gpu.sm and gpu.sm < lowest_sm]:
                cause = f"{build} would load {source}, in which support for the {unsupported[0].name} is dropped."
                limit = cudnn.limit(build.cuda or "0", case.capabilities) if each.owner else ()
                summary = f"install cuDNN {cudnn.last_for_old_cards()}"
                fix = repair(summary, Remedy(require=limit)) if limit else advice(summary)
            else:
                continue
            yield about(build, case, f"{build.framework} has the wrong cuDNN", cause, fix, breaks=True, also=also)
