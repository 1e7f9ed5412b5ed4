"""Arrays on the GPUs of stand_in_driver.c, which behave as those of the real libraries."""

import ctypes
import os
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from compiling import need

from mpiaio import MPI

HERE = Path(__file__).parent
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
LEGACY_STREAM = 1
KINDS = ["device", "managed", "pinned"]
pointer = ctypes.c_void_p


class Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_long)
        for name in [
            *("pinned_bytes", "streams", "copies", "largest_copy", "most_queued"),
            *("uploaded", "downloaded"),
        ]
    ]


def build(source, library, *flags):
    command = ["gcc", "-shared", "-fPIC", "-Wall", "-Werror", HERE / source, "-o", library]
    subprocess.run([*command, *flags], check=True, timeout=60)
    return library


def build_driver(folder):
    flags = ["-DWITH_CUDA_H", f"-I{TOOLKIT}"] if (TOOLKIT / "cuda.h").exists() else []
    return build("stand_in_driver.c", folder / "libcuda.so.1", "-Wl,-soname,libcuda.so.1", *flags)


class Array:
    """It has only DLPack, as PyTorch's tensors. `now` shows its memory, without any wait."""

    def __init__(self, gpu, now, shift, device, kind, base=None):
        self.gpu, self.now, self.shift, self.device, self.kind = gpu, now, shift, device, kind
        self.base, self.shape = base, now.shape

    def view(self, how):
        parts = self.gpu, how(self.now), self.shift, self.device, self.kind
        return type(self)(*parts, base=self.base or self)

    def __getitem__(self, index):
        return self.view(lambda array: array[index])

    def interface(self):
        interface = self.now.__array_interface__
        return interface | {"data": (interface["data"][0] + self.shift, False)}

    def __dlpack_device__(self):
        return {"device": (2, self.device), "managed": (13, 0), "pinned": (3, 0)}[self.kind]

    def __dlpack__(self, *, stream, max_version=None, copy=None):
        self.gpu.exports += 1
        if self.kind == "pinned":
            assert stream is None
        elif stream != -1:
            assert self.gpu.driver.test_current_device() == self.device
            self.gpu.driver.test_order(pointer(stream), pointer(self.gpu.stream))
        exported = np.asarray(SimpleNamespace(__array_interface__=self.interface()))
        return exported.__dlpack__(max_version=max_version)

    def compute(self, values, seconds=0.002):
        """Queue a kernel on the current stream that gives a contiguous array these values."""
        self.gpu.launch(self.device, self.now, np.full_like(self.now, values), seconds)


class InterfaceArray:
    """It has only the CUDA array interface, as Numba's arrays."""

    def __init__(self, array, version=3):
        self.array, self.version, self.now, self.compute = array, version, array.now, array.compute

    @property
    def __cuda_array_interface__(self):
        stream = {"stream": self.array.gpu.stream} if self.version == 3 else {}
        return self.array.interface() | stream | {"version": self.version}


class Gpu:
    with_interface = InterfaceArray

    def __init__(self, folder):
        path = MPI.COMM_WORLD.bcast(None if MPI.COMM_WORLD.rank else build_driver(folder))
        # Once it is loaded, mpiaio finds it by its soname, ahead of any real driver.
        self.folder, self.driver = folder, ctypes.CDLL(path)
        self.driver.test_allocate.restype = self.driver.test_new_stream.restype = pointer
        self.driver.test_fail.restype = ctypes.c_bool
        self.counts = Counts.in_dll(self.driver, "test_counts")
        self.stream, self.exports, self._operands = LEGACY_STREAM, 0, []

    def array(self, values, device=0, kind="device", cls=Array):
        values, content = np.asarray(values), pointer()
        size = ctypes.c_size_t(values.nbytes or 1)
        address = self.driver.test_allocate(size, KINDS.index(kind), device, ctypes.byref(content))
        memory = (ctypes.c_char * values.nbytes).from_address(content.value)
        now = np.frombuffer(memory, values.dtype).reshape(values.shape)
        now[...] = values
        return cls(self, now, address - content.value, device, kind)

    def use_new_stream(self, device=0):
        self.stream = self.driver.test_new_stream(device)

    def launch(self, device, target, source, seconds):
        self._operands += target, source
        places = pointer(self.stream), pointer(target.ctypes.data), pointer(source.ctypes.data)
        size = ctypes.c_size_t(target.nbytes)
        self.driver.test_launch(device, *places, size, ctypes.c_double(seconds))

    def fail(self, call="", calls=0):
        """Make the driver fail once, in the last of so many calls. True if it did the last time."""
        return self.driver.test_fail(call.encode(), calls)

    def library_classes(self):
        """Like the arrays of CuPy and of JAX."""
        include = f"-I{sysconfig.get_path('include')}"
        library = ctypes.PyDLL(build("no_buffer.c", self.folder / "no_buffer.so", include))
        library.make_class.restype = ctypes.py_object
        no_buffer = library.make_class()

        class CupyArray(Array, no_buffer):
            refusal = TypeError

        class JaxArray(Array, no_buffer):
            refusal, __module__ = BufferError, "jaxlib"

            def __dlpack__(self, *, stream, max_version=None, copy=None):
                assert stream != -1, "it would be taken for an address"
                return super().__dlpack__(stream=stream)  # without flags, so not read-only

        return CupyArray, JaxArray


@pytest.fixture(autouse=True)
def compiler():
    need("gcc")


@pytest.fixture
def driver_in():
    return build_driver


@pytest.fixture
def gpu(tmp_path):
    """For a test with the `mpiaio` marker, whose processes are its own."""
    gpu = Gpu(tmp_path)
    yield gpu
    assert gpu.driver.test_current_device() == -1
