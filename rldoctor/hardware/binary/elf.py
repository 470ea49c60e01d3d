"""ELF, as far as the dynamic loader reads it.

pyelftools takes five times as long over an environment, and longer still to import.
"""

import os
import struct
from collections.abc import Iterator
from functools import cache, cached_property

from rldoctor.hardware.binary.image import Image, MalformedError, mapped

_LOAD, _DYNAMIC = 1, 2
_NEEDED, _STRTAB, _SYMTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 5, 6, 10, 14, 15, 29
_GNU_HASH, _VERSYM, _VERDEF, _VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_GLOBAL, _WEAK_VERSION = 1, 2
_MACHINES = {3: "x86", 21: "ppc64", 22: "s390", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv"}
_MOST_ENTRIES = 4096  # of any chain, so that a corrupt one ends
_PAGE = 1 << 14
_layout = cache(struct.Struct)


class Elf(Image):
    """Raises MalformedError or OSError, here or from any method. It keeps the pages it has read, and no open file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._size = os.path.getsize(path)
        self._pages: dict[int, bytes] = {}
        identity = self._read(0, min(16, self._size))
        if len(identity) < 16 or identity[:4] != b"\x7fELF":
            raise MalformedError("it is not an ELF file" if identity else "it is empty")
        self._wide = identity[4] == 2  # 64-bit
        self._order = "<" if identity[5] == 1 else ">"
        header = self._unpack("HHIQQQIHHHHHH" if self._wide else "HHIIIIIHHHHHH", 16)
        self.machine = _MACHINES.get(header[1], f"machine {header[1]}")
        # Where the section headers start, their width, their count, and which section holds their names.
        self._section_table = (header[5], header[10], header[11], header[12])
        self._segments = self._read_segments(table=header[4], width=header[8], count=header[9])
        self._read_dynamic_section()

    def _read_segments(self, table: int, width: int, count: int) -> list[tuple[int, ...]]:
        segments = [self._segment(table + index * width) for index in range(min(count, 256))]
        for kind, offset, _, size in segments:
            if kind == _LOAD and offset + size > self._size:
                raise MalformedError("it is cut short")
        return segments

    def _read_dynamic_section(self) -> None:
        entries = list(self._dynamic_entries())
        self._tags = dict(entries)
        self._strings = self._address(_STRTAB) or 0
        self.needed = [self._name(value) for tag, value in entries if tag == _NEEDED]
        self.own_name = self._name(self._tags[_SONAME]) if _SONAME in self._tags else None
        self.runpath: list[str] = []
        self.rpath: list[str] = []
        if _RUNPATH in self._tags:
            self.runpath = self._name(self._tags[_RUNPATH]).split(":")
        elif _RPATH in self._tags:
            self.rpath = self._name(self._tags[_RPATH]).split(":")

    @cached_property
    def version_needs(self) -> dict[int, tuple[str, str]]:
        """The library and version behind each version index, such as ("libc.so.6", "GLIBC_2.34")."""
        needs = {}
        for offset, (_, _, file, first, _) in self._chain(self._address(_VERNEED), "HHIII"):
            for _, (_, flags, index, name, _) in self._chain(offset + first, "IHHII"):
                if not flags & _WEAK_VERSION:
                    needs[index] = (self._name(file), self._name(name))
        return needs

    @cached_property
    def versions(self) -> set[str]:
        """The symbol versions that it defines."""
        chain = self._chain(self._address(_VERDEF), "HHHHIII")
        return {self._name(self._unpack("I", offset + entry[5])[0]) for offset, entry in chain}

    def imports(self, *, without: tuple[bytes, ...] = ()) -> Iterator[tuple[str, str | None]]:
        """Yield each symbol that another file must define, with that file's name if the symbol is versioned.

        Those that start with one of `without` are passed over, cheaply.
        """
        table = self._address(_GNU_HASH)
        versions = self._address(_VERSYM)
        layout = self._symbol_layout
        # Undefined symbols come first, before those that the hash table covers.
        count = self._unpack("II", table)[1] if table else 0
        with mapped(self.path) as data:
            symbols = data[self._symbols : self._symbols + count * layout.size]
            if len(symbols) < count * layout.size:
                raise MalformedError("it is cut short")
            for index, (name, info, section) in enumerate(layout.iter_unpack(symbols)):
                start = self._strings + name
                if info >> 4 == _GLOBAL and not section and not data[start : start + 4].startswith(without):
                    library = None
                    if versions:
                        need = self.version_needs.get(self._unpack("H", versions + 2 * index)[0])
                        library = need[0] if need else None
                    yield self._name(name), library

    def exports(self, symbol: str, code: int) -> bool:
        """Tell whether the file defines the symbol. `code` is the symbol's gnu_hash."""
        if not self._hash_table:
            return self.mentions(symbol)
        start, buckets, first = self._hash_table
        if not buckets:
            return False
        (head,) = self._unpack("I", start + 4 * (code % buckets))
        if not head:  # the bucket is empty
            return False
        # The lowest bit of a stored hash is not part of it: it marks the last symbol of the bucket.
        for index in range(head, head + _MOST_ENTRIES):
            (stored,) = self._unpack("I", start + 4 * (buckets + index - first))
            if stored | 1 == code | 1 and self._name(self._symbol(index)[0]) == symbol:
                return self._symbol(index)[2] != 0
            if stored & 1:
                break
        return False

    def mentions(self, symbol: str) -> bool:
        with open(self.path, "rb") as file:
            file.seek(min(self._strings, self._size))
            return symbol.encode() + b"\0" in file.read(min(self._tags.get(_STRSZ, 0), self._size))

    def section(self, name: str) -> tuple[int, int] | None:
        table, width, count, names_index = self._section_table
        layout = "IIQQQQ" if self._wide else "IIIIII"
        headers = [self._unpack(layout, table + index * width) for index in range(min(count, _MOST_ENTRIES))]
        if names_index >= len(headers):
            return None
        names_start = headers[names_index][4]
        for name_offset, _, _, _, start, size in headers:
            if self._text(names_start + name_offset) == name:
                return min(start, self._size), min(start + size, self._size)
        return None

    def _read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= self._size - size:
            raise MalformedError("it is cut short")
        page, start = divmod(offset, _PAGE)
        if page not in self._pages:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(page * _PAGE)
                self._pages[page] = file.read(_PAGE)
        data = self._pages[page][start : start + size]
        if len(data) == size or not data:
            return data
        return data + self._read(offset + len(data), size - len(data))  # the rest is on the next page

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        fields = _layout(self._order + layout)
        page = self._pages.get(offset // _PAGE, b"")
        start = offset % _PAGE
        if start + fields.size <= len(page):
            return fields.unpack_from(page, start)
        return fields.unpack(self._read(offset, fields.size))

    def _text(self, offset: int) -> str:
        for size in (128, 1 << 16):
            text, end, _ = self._read(offset, max(min(size, self._size - offset), 1)).partition(b"\0")
            if end:
                return text.decode(errors="surrogateescape")
        raise MalformedError("a name in it has no end")

    def _name(self, index: int) -> str:
        return self._text(self._strings + index)

    def _segment(self, offset: int) -> tuple[int, ...]:
        """Return a segment's kind, offset, address and size."""
        return self._unpack("I4xQQ8xQ" if self._wide else "III4xI", offset)

    def _dynamic_entries(self) -> Iterator[tuple[int, int]]:
        layout, width = ("qQ", 16) if self._wide else ("iI", 8)
        for kind, offset, _, size in self._segments:
            if kind != _DYNAMIC:
                continue
            for index in range(min(size // width, _MOST_ENTRIES)):
                tag, value = self._unpack(layout, offset + index * width)
                if not tag:
                    return
                yield tag, value

    def _address(self, tag: int) -> int | None:
        """Return where in the file a dynamic entry points."""
        address = self._tags.get(tag, -1)
        for kind, offset, start, size in self._segments:
            if kind == _LOAD and start <= address < start + size:
                return offset + address - start
        return None

    def _chain(self, offset: int | None, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield the offset and fields of each record in a chain. A record's last field is the distance to the next."""
        if offset is None:
            return
        for _ in range(_MOST_ENTRIES):
            entry = self._unpack(layout, offset)
            yield offset, entry
            if not entry[-1]:
                return
            offset += entry[-1]

    @cached_property
    def _hash_table(self) -> tuple[int, int, int] | None:
        """Where its buckets start, how many there are, and the index of the first symbol that they cover."""
        table = self._address(_GNU_HASH)
        if not table:
            return None
        buckets, first, bloom_words, _ = self._unpack("IIII", table)
        word_size = 8 if self._wide else 4
        return table + 16 + bloom_words * word_size, buckets, first

    @cached_property
    def _symbols(self) -> int:
        return self._address(_SYMTAB) or self._size

    @cached_property
    def _symbol_layout(self) -> struct.Struct:
        """Its name's index, its binding and type, and its section, which is 0 if it is not defined here."""
        return struct.Struct(self._order + ("IBxH16x" if self._wide else "I8xBxH"))

    def _symbol(self, index: int) -> tuple[int, ...]:
        size = self._symbol_layout.size
        return self._symbol_layout.unpack(self._read(self._symbols + index * size, size))


def gnu_hash(symbol: str) -> int:
    code = 5381
    for byte in symbol.encode(errors="surrogateescape"):
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code
