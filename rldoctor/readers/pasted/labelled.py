"""Reports made of `Label: value` lines.

PyTorch's collect_env, jax.print_environment_info(), Stable-Baselines3's system info, rldoctor's own report and most
issue templates all have this form, so one reader takes them all.
"""

import re
from collections.abc import Callable, Iterator

from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Accelerator
from rldoctor.readers.pasted.cards import named_card
from rldoctor.readers.pasted.facts import VERSION, Facts, Package, StatedBuild, is_exact, is_known_library
from rldoctor.readers.pasted.systems import platform_named, processor_named

_LABELLED = re.compile(r"(?P<label>[A-Za-z][\w .,'/-]{0,50}?)(?: ?\([^()]{0,80}\))? ?: ?(?P<value>.+)")
# The variants of collect_env that begin with sys.platform print two columns, with no colon between them.
_COLUMNS = re.compile(
    r"^(sys\.platform|python|numpy|pytorch|torchvision|(?:gpu|cuda) available|gpu [\d,]+|driver version|cuda runtime) "
    r"(?!built|debug|compiling|version|platform)",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"(JAX_PLATFORMS|JAX_PLATFORM_NAME|CUDA_VISIBLE_DEVICES)=([\w,-]*)")
_ALIASES = {"pytorch": "torch", "openai-gym": "gym", "sb3": "stable-baselines3"}
_UNSTATED = ("could not collect", "n/a", "no cuda")
_OTHER_MACHINE = "SAVED MODEL SYSTEM INFO"  # Stable-Baselines3 prints this too as it loads a model
_SOURCES = {
    "PyTorch's collect_env": ("cuda used to build pytorch", "is cuda available", "nvidia driver"),
    "a project's own collect_env": ("sys.platform",),
    "jax.print_environment_info()": ("jax.devices", "device info"),
    "Stable-Baselines3's system info": ("gpu enabled",),
    "rldoctor's report": ("rldoctor",),
}
_NO_KNOWN_SOURCE = "versions given in the text"
_Block = dict[str, str]


def read_labelled(lines: list[str]) -> list[Facts]:
    """Return the facts of each report. What a program printed comes before what a person typed."""
    if any(line.startswith("sys.platform") for line in lines):
        lines = [_COLUMNS.sub(r"\1: ", line) for line in lines]
    reports = [_facts_of(block) for block in _blocks(lines)]
    return sorted(reports, key=lambda facts: facts.sources == [_NO_KNOWN_SOURCE])


def _blocks(lines: list[str]) -> Iterator[_Block]:
    """Yield the labels and values of each report. A new one begins where a label comes for the second time."""
    block: _Block = {}
    for line in lines:
        label, value = _labelled(line)
        if label in block or line.startswith("Collecting environment information") or _OTHER_MACHINE in line:
            if _OTHER_MACHINE not in block:
                yield block
            block = {_OTHER_MACHINE: ""} if _OTHER_MACHINE in line else {}
        if _reader_for(label):
            block[label] = value
    if _OTHER_MACHINE not in block:
        yield block


def _labelled(line: str) -> tuple[str, str]:
    """Return a line's label and value. Both are empty if it has none."""
    if variable := _VARIABLE.fullmatch(line):
        return f"${variable[1]}", variable[2]
    if found := _LABELLED.fullmatch(line):
        return found["label"].lower().removesuffix(" version"), found["value"]
    return "", ""


def _facts_of(block: _Block) -> Facts:
    sources = []
    for source, labels in _SOURCES.items():
        if any(label in block for label in labels):
            sources.append(source)
    facts = Facts(sources or [_NO_KNOWN_SOURCE])
    for label, value in block.items():
        read = _reader_for(label)
        if read and not value.lower().startswith(_UNSTATED):
            read(facts, label, value)
    if "sys.platform" in block and "cuda runtime" in block:  # elsewhere this is the toolkit's, and not torch's
        _torch_cuda(facts, "cuda runtime", block["cuda runtime"])
    facts.torch_did_not_import = block.get("pytorch") == "N/A"
    if block.get("cuda used to build pytorch", "").startswith(("None", "Could not collect")):
        accelerator: Accelerator = "xpu" if "xpu" in block.get("pytorch", "") else "cpu"
        facts.builds.setdefault("torch", StatedBuild(accelerator))
    return facts


def _system(facts: Facts, label: str, value: str) -> None:
    if platform := platform_named(value):
        facts.platform = facts.platform or platform
        name = re.sub(r"^uname_result\(system='(\w+).*", r"\1", value)  # the rest of that holds the host's name
        facts.system = facts.system or re.split(r" ?[#(]", name)[0][:80]
    facts.processor = facts.processor or processor_named(value)


def _python(facts: Facts, label: str, value: str) -> None:
    if found := re.match(r"(?:Python |v)?([23]\.\d{1,2}(?:\.\d{1,3})?)\b", value):
        facts.python = found[1]
    if "[MSC v" in value:
        facts.platform = "win32"


def _library(facts: Facts, label: str, value: str) -> None:
    found = re.match(f"v?({VERSION})", value)
    if found and is_exact(found[1]):
        facts.packages[_package_name(label)] = Package(found[1].rstrip(".-"))


def _torch_cuda(facts: Facts, label: str, value: str) -> None:
    if found := re.match(r"\d{1,2}\.\d", value):
        facts.builds["torch"] = StatedBuild("cuda", found[0])


def _torch_rocm(facts: Facts, label: str, value: str) -> None:
    if value[0].isdigit():
        facts.builds["torch"] = StatedBuild("rocm")


def _torch_sees_gpu(facts: Facts, label: str, value: str) -> None:
    if found := re.match(r"(true|yes)|false|no", value.lower()):
        facts.sees_gpu["torch"] = bool(found[1])


def _jax_devices(facts: Facts, label: str, value: str) -> None:
    if re.match(r"\[?(tfrt_?)?cpu", value.lower()):
        facts.sees_gpu["jax"] = False
    elif re.match(r"\[?(cuda|gpu|streamexecutorgpu)", value.lower()):
        facts.sees_gpu["jax"] = True
    elif card := named_card(re.sub(r"-\d+, \d+ local devices.*", "", value)):
        facts.sees_gpu["jax"] = True
        facts.gpus = [card]


def _card(facts: Facts, label: str, value: str) -> None:
    if card := named_card(value):
        facts.gpus.append(card)


def _driver(facts: Facts, label: str, value: str) -> None:
    if found := re.match(r"\d{3}\.\d{1,3}(\.\d{1,3})?\b", value):
        facts.driver = found[0]


def _driver_cuda(facts: Facts, label: str, value: str) -> None:
    if found := re.match(r"\d{1,2}\.\d", value):
        facts.driver_cuda = found[0]


def _build(facts: Facts, label: str, value: str) -> None:
    """Read a line of rldoctor's own, such as `torch build: CUDA 12.4, kernels sm_80 sm_90, ran on the GPU`."""
    framework = label.removesuffix(" build")
    facts.builds[framework] = StatedBuild(
        _leading_accelerator(value),
        cuda=_version_after("CUDA", value),
        cudnn=_version_after("cuDNN", value),
        kernels=tuple(re.findall(r"\b(?:sm|compute)_\w+", value)),
    )
    if "ran on the" in value:
        facts.sees_gpu[framework] = "ran on the GPU" in value


def _leading_accelerator(value: str) -> Accelerator:
    accelerators: tuple[Accelerator, ...] = ("cuda", "cpu", "rocm", "xpu", "metal")
    for accelerator in accelerators:
        if value.lower().startswith(accelerator):
            return accelerator
    return "unknown"


def _version_after(name: str, value: str) -> str | None:
    found = re.search(rf"{name} (\d+(?:\.\d+)*)", value)
    return found[1] if found else None


def _variable(facts: Facts, label: str, value: str) -> None:
    facts.variables[label.removeprefix("$")] = value


def _read_with_its_block(facts: Facts, label: str, value: str) -> None:
    pass


_Reader = Callable[[Facts, str, str], None]
_READERS: dict[str, _Reader] = {
    r"os|os platform and distribution|operating system|(python |sys\.)?platform": _system,
    r"python": _python,
    r"cuda used to build pytorch": _torch_cuda,
    r"rocm used to build pytorch": _torch_rocm,
    r"(is )?cuda available|gpu (enabled|available)": _torch_sees_gpu,
    r"jax\.devices|device info": _jax_devices,
    r"gpu( [\d,]+| type| model( and memory)?| models and configuration)?": _card,
    r"(nvidia )?driver": _driver,
    r"driver's cuda": _driver_cuda,
    r"(torch|jax|tensorflow) build": _build,
    r"\$\w+": _variable,
    r"rldoctor|cuda runtime": _read_with_its_block,
}


def _reader_for(label: str) -> _Reader | None:
    if not label:
        return None
    if is_known_library(_package_name(label)):
        return _library
    for pattern, read in _READERS.items():
        if re.fullmatch(pattern, label):
            return read
    return None


def _package_name(label: str) -> str:
    name = normalised(label.replace(" ", "-"))
    return _ALIASES.get(name, name)
