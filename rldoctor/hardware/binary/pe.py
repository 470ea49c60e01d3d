"""Windows DLLs and extension modules, through pefile."""

import os
import struct

import pefile

from rldoctor.hardware.binary.image import Image, MalformedError, mapped

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}
_SECTIONS = {".rodata": ".rdata", ".nv_fatbin": ".nv_fatb"}
_EXPORTS, _IMPORTS = 0, 1


class Pe(Image):
    def __init__(self, path: str) -> None:
        self.path = path
        with mapped(path) as data:
            try:
                self._parse(pefile.PE(data=data, fast_load=True))
            except (pefile.PEFormatError, struct.error, IndexError, AttributeError) as error:
                raise MalformedError("it is not a Windows library") from error
        if any(end > os.path.getsize(path) for _, end in self._sections.values()):
            raise MalformedError("it is cut short")

    def _parse(self, file: pefile.PE) -> None:
        self.machine = _MACHINES.get(file.FILE_HEADER.Machine, f"machine {file.FILE_HEADER.Machine:#x}")
        self._sections: dict[str, tuple[int, int]] = {}
        for section in file.sections:
            section_name = section.Name.rstrip(b"\0").decode("latin-1")
            start = section.PointerToRawData
            self._sections[section_name] = (start, start + section.SizeOfRawData)
        file.parse_data_directories([_IMPORTS], import_dllnames_only=True)
        self.needed = [entry.dll.decode("latin-1") for entry in getattr(file, "DIRECTORY_ENTRY_IMPORT", [])]
        # Only the name: parsing a framework's whole export table takes seconds.
        exports = file.OPTIONAL_HEADER.DATA_DIRECTORY[_EXPORTS].VirtualAddress
        name = file.get_string_at_rva(file.get_dword_at_rva(exports + 12)) if exports else None
        self.own_name = name.decode("latin-1") if name else None

    def mentions(self, symbol: str) -> bool:
        with mapped(self.path) as data:
            for name in (".rdata", ".edata", ".idata"):
                start, end = self._sections.get(name, (0, 0))
                if data.find(symbol.encode() + b"\0", start, end) >= 0:
                    return True
        return False

    def section(self, name: str) -> tuple[int, int] | None:
        return self._sections.get(_SECTIONS.get(name, name))
