import contextlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compile_library, linux_only

from rldoctor.hardware.binary import fatbin
from rldoctor.hardware.binary.elf import Elf, gnu_hash
from rldoctor.hardware.binary.image import MalformedError

pytestmark = linux_only


def container(*targets):
    entries = b"".join(struct.pack("<H2xIQ12xI", kind, 64, 8, sm).ljust(72, b"\0") for kind, sm in targets)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    data = container((2, 75), (2, 86), (1, 86)) * 3 + container((2, 89))
    numbers = ",".join(map(str, data))
    source = f"""
        #include <math.h>
        __attribute__((section(".nv_fatbin"), aligned(8))) const char kernels[] = {{{numbers}}};
        double wave(double x) {{ return cos(x); }}
        const char *mark(void) {{ return "_ARRAY_API"; }}
    """
    return compile_library(tmp_path_factory.mktemp("elf") / "renamed.so", source, "-lm", soname="libwave.so.3")


def test_it_reads_what_the_linker_wrote(library):
    elf = Elf(str(library))
    assert (elf.own_name, "libm.so.6" in elf.needed) == ("libwave.so.3", True)
    assert ("cos", "libm.so.6") in elf.imports()
    assert [elf.exports(name, gnu_hash(name)) for name in ("wave", "cos", "absent")] == [True, False, False]
    assert elf.holds(b"_ARRAY_API\0", b"numpy") == [True, False]


def test_a_target_that_few_kernels_have_does_not_count(library):
    assert fatbin.kernels(Elf(str(library))) == ["sm_75", "compute_86", "sm_86"]


def test_a_file_cut_short_is_malformed(library, tmp_path):
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:5000])
    with pytest.raises(MalformedError, match="cut short"):
        Elf(str(tmp_path / "cut.so"))


@given(
    st.lists(st.tuples(st.integers(0, 2000) | st.integers(0, 16000), st.binary(min_size=1, max_size=8)), max_size=12),
    st.integers(0, 40000),
)
def test_any_corruption_is_either_read_or_refused(library, edits, length):
    data = bytearray(library.read_bytes())
    for offset, junk in edits:
        data[offset : offset + len(junk)] = junk
    corrupt = library.with_name("corrupt.so")
    corrupt.write_bytes(data[:length])
    with contextlib.suppress(MalformedError):
        elf = Elf(str(corrupt))
        names = [*elf.needed, *elf.versions, *(name for name, _ in elf.imports()), *fatbin.kernels(elf)]
        assert all(isinstance(name, str) for name in names)
        assert {elf.exports("wave", gnu_hash("wave")), elf.mentions("wave"), *elf.holds(b"x")} <= {True, False}
