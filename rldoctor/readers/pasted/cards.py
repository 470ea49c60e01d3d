"""NVIDIA's cards by name, and the tables that nvidia-smi prints."""

import re

from rldoctor.matrices.lookup import card
from rldoctor.matrices.tables import Card, table
from rldoctor.model.snapshot import Gpu
from rldoctor.readers.pasted.facts import Facts

_NVIDIA = re.compile(r"nvidia|geforce|tesla|quadro|titan|[gr]tx", re.IGNORECASE)
_OTHER_MAKERS = re.compile(r"amd|radeon|intel|apple", re.IGNORECASE)
_CUT_SHORT = "..."
_HEADER = re.compile(
    r"NVIDIA-SMI (?P<own>\d{3}[\d.]+)(?: (?:Driver|KMD) Version: (?P<driver>\d{3}[\d.]+))?"
    r"(?: CUDA (?:UMD )?Version: (?P<cuda>\d+\.\d))?"
)
_CARD_ROW = re.compile(r"\|? ?\d{1,2} (?P<name>[A-Za-z][^|]{1,60}?) (?P<mode>On|Off|WDDM|TCC|MCDM|N/A) ?\|")


def named_card(text: str) -> Gpu | None:
    """Return the NVIDIA card that the text names. Its compute capability is None if the name does not settle that."""
    name = re.sub(r" ?\((?:UUID|sm_|arch=|\d).*", "", text)[:80]
    stated = re.search(r"\(sm_(\d{2,3})\b", text)
    sm = int(stated[1]) if stated else _capability(name)
    is_nvidia = _NVIDIA.search(name) or (sm and not _OTHER_MAKERS.search(name))
    return Gpu(name, sm) if is_nvidia else None


def _capability(name: str) -> int | None:
    if not name.endswith(_CUT_SHORT):
        found = card(name)
        return found.sm if found else None
    # The last word may be part of another: "GeForce RTX 208..." is settled by what all its completions share.
    start = name.removesuffix(_CUT_SHORT)
    if found := card(re.sub(r"\w+$", "", start)):
        return found.sm
    model = re.sub(r"^(NVIDIA )?(GeForce |Tesla )?", "", start).lower()
    capabilities = {row.sm for row in table(Card) if row.name.lower().startswith(model)}
    return capabilities.pop() if len(capabilities) == 1 else None


def read_nvidia_smi(lines: list[str]) -> list[Facts]:
    """Return the facts of each table."""
    tables: list[Facts] = []
    for line in lines:
        if header := _HEADER.search(line):
            driver = header["driver"] or header["own"]  # nvidia-smi comes with the driver, and has its version
            tables.append(Facts(["nvidia-smi"], driver=driver, driver_cuda=header["cuda"]))
        elif tables:
            row = _CARD_ROW.match(line)
            if not row:
                continue
            tables[-1].gpus.append(named_card(row["name"]) or Gpu(row["name"]))
            if row["mode"] in ("WDDM", "TCC", "MCDM"):
                tables[-1].platform = "win32"
    return tables
