"""Fill one image through Vulkan, on a card if there is one, and read it back.

The numbers and the layouts of the structures are those of vulkan_core.h.
"""

import ctypes
import os
import sys
from ctypes import byref, c_float, c_uint32, c_uint64, c_void_p

MYPY = False
if MYPY:
    from typing import Any

_INSTANCE_INFO, _QUEUE_INFO, _DEVICE_INFO, _SUBMIT_INFO, _MEMORY_INFO, _IMAGE_INFO = 1, 2, 3, 4, 5, 14
_POOL_INFO, _COMMANDS_INFO, _BEGIN_INFO, _IMAGE_BARRIER = 39, 40, 42, 45
_SOFTWARE_DEVICE = 4
_GRAPHICS_QUEUE = 0x1
_IMAGE_2D, _FORMAT_RGBA8, _LINEAR_TILING, _TRANSFER_DESTINATION = 1, 37, 1, 0x2
_UNDEFINED_LAYOUT, _GENERAL_LAYOUT = 0, 1
_VISIBLE_TO_HOST = 0x2 | 0x4  # and coherent, so that nothing has to be flushed
_TRANSFER_WRITE, _HOST_READ = 0x1000, 0x2000
_FIRST_STAGE, _TRANSFER_STAGE, _HOST_STAGE = 0x1, 0x1000, 0x4000
_ANY_QUEUE = 0xFFFFFFFF
_WHOLE_IMAGE = (1, 0, 1, 0, 1)  # its colour, in its one level and its one layer
_SIDE = 64
_RED = b"\xff\x00\x00\xff"


def report(**facts: object) -> None:
    os.write(1, ("\n@rldoctor-probe " + ascii(facts) + "\n").encode())


def structure(kind: int, *members: "Any") -> "Any":
    """Point to a structure that begins with its kind and no extension. A plain number is 32 bits, and None is NULL."""
    values = []  # type: list[Any]
    for member in (kind, None, *members):
        if member is None:
            values.append(c_void_p())
        else:
            values.append(c_uint32(member) if isinstance(member, int) else member)
    fields = [("member{}".format(position), type(value)) for position, value in enumerate(values)]
    return ctypes.pointer(type("Structure", (ctypes.Structure,), {"_fields_": fields})(*values))


class Vulkan:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")

    def call(self, name: str, *arguments: object) -> None:
        """Call a function that gives a result, which is negative for an error."""
        result = getattr(self.library, name)(*arguments)
        if result < 0:
            raise OSError("{} failed with error {}".format(name, result))

    def create(self, name: str, *arguments: object) -> c_uint64:
        handle = c_uint64()
        self.call(name, *arguments, None, byref(handle))
        return handle

    def best_device(self) -> "tuple[c_uint64, str]":
        instance = self.create("vkCreateInstance", structure(_INSTANCE_INFO, 0, None, 0, None, 0, None))
        count, handles = c_uint32(64), (c_uint64 * 64)()
        self.call("vkEnumeratePhysicalDevices", instance, byref(count), handles)
        devices = []
        for handle in handles[: count.value]:
            properties = (c_uint32 * 512)()
            self.library.vkGetPhysicalDeviceProperties(c_uint64(handle), properties)
            name = bytes(properties)[20:276].split(b"\0")[0].decode(errors="replace")
            devices.append((properties[4] == _SOFTWARE_DEVICE, name, handle))
        if not devices:
            raise OSError("Vulkan lists no device")
        _, name, handle = min(devices)
        return c_uint64(handle), name

    def graphics_family(self, physical: c_uint64) -> int:
        count, families = c_uint32(32), (c_uint32 * 6 * 32)()
        self.library.vkGetPhysicalDeviceQueueFamilyProperties(physical, byref(count), families)
        for index in range(count.value):
            if families[index][0] & _GRAPHICS_QUEUE:
                return index
        raise OSError("the device has no queue for graphics")

    def memory_for(self, physical: c_uint64, device: c_uint64, image: c_uint64) -> c_uint64:
        needs, kinds = (c_uint64 * 3)(), (c_uint32 * 256)()
        self.library.vkGetImageMemoryRequirements(device, image, needs)
        self.library.vkGetPhysicalDeviceMemoryProperties(physical, kinds)
        size, _, allowed = needs
        for index in range(kinds[0]):
            if allowed & (1 << index) and kinds[1 + 2 * index] & _VISIBLE_TO_HOST == _VISIBLE_TO_HOST:
                memory = self.create("vkAllocateMemory", device, structure(_MEMORY_INFO, c_uint64(size), index))
                self.call("vkBindImageMemory", device, image, memory, c_uint64(0))
                return memory
        raise OSError("the device has no memory from which an image can be read")

    def record_fill(self, commands: c_uint64, image: c_uint64) -> None:
        area = (c_uint32 * 5)(*_WHOLE_IMAGE)

        def barrier(stages: "tuple[int, int]", accesses: "tuple[int, int]", layout: int) -> None:
            members = (*accesses, layout, _GENERAL_LAYOUT, _ANY_QUEUE, _ANY_QUEUE, image, area)
            on_image = structure(_IMAGE_BARRIER, *members)
            self.library.vkCmdPipelineBarrier(commands, stages[0], stages[1], 0, 0, None, 0, None, 1, on_image)

        self.call("vkBeginCommandBuffer", commands, structure(_BEGIN_INFO, 0, None))
        barrier((_FIRST_STAGE, _TRANSFER_STAGE), (0, _TRANSFER_WRITE), _UNDEFINED_LAYOUT)
        self.library.vkCmdClearColorImage(commands, image, _GENERAL_LAYOUT, (c_float * 4)(1, 0, 0, 1), 1, area)
        barrier((_TRANSFER_STAGE, _HOST_STAGE), (_TRANSFER_WRITE, _HOST_READ), _GENERAL_LAYOUT)
        self.call("vkEndCommandBuffer", commands)

    def first_pixel(self, physical: c_uint64) -> bytes:
        family = self.graphics_family(physical)
        queues = structure(_QUEUE_INFO, 0, family, 1, ctypes.pointer(c_float(1)))
        device = self.create("vkCreateDevice", physical, structure(_DEVICE_INFO, 0, 1, queues, 0, None, 0, None, None))
        shape = (_IMAGE_2D, _FORMAT_RGBA8, _SIDE, _SIDE, 1, 1, 1, 1)  # one deep, one level, one layer, one sample
        use = (_LINEAR_TILING, _TRANSFER_DESTINATION, 0, 0, None, _UNDEFINED_LAYOUT)
        image = self.create("vkCreateImage", device, structure(_IMAGE_INFO, 0, *shape, *use))
        memory = self.memory_for(physical, device, image)

        pool = self.create("vkCreateCommandPool", device, structure(_POOL_INFO, 0, family))
        commands, queue, pixels = c_uint64(), c_uint64(), c_void_p()
        self.call("vkAllocateCommandBuffers", device, structure(_COMMANDS_INFO, pool, 0, 1), byref(commands))
        self.record_fill(commands, image)
        self.library.vkGetDeviceQueue(device, family, 0, byref(queue))
        work = structure(_SUBMIT_INFO, 0, None, None, 1, ctypes.pointer(commands), 0, None)
        self.call("vkQueueSubmit", queue, 1, work, c_uint64(0))
        self.call("vkQueueWaitIdle", queue)
        self.call("vkMapMemory", device, memory, c_uint64(0), c_uint64(len(_RED)), 0, byref(pixels))
        return ctypes.string_at(pixels, len(_RED))


def main() -> None:
    try:
        vulkan = Vulkan()
        physical, name = vulkan.best_device()
        works = vulkan.first_pixel(physical) == _RED
        report(works=works, device=name, error="" if works else "the frame is black")
    except OSError as error:
        report(error=str(error)[:300])
    os._exit(0)


if __name__ == "__main__":
    main()
