"""CUDA devices and their arrays: the wait for an array's producer."""

from typing import final

def cuda_trouble() -> str | None:
    """Load the CUDA driver, if that was not tried yet. Gives the reason if it cannot be used."""

@final
class DeviceArray:
    """An array in memory that the CUDA driver knows. Descriptors with this owner are staged."""

    @property
    def host_can_address(self) -> bool:
        """Whether the memory is managed or pinned."""
    def wait_for_producer(self) -> None:
        """Wait for the work that the array's library has queued on it so far."""

def device_array(array: object) -> DeviceArray | None:
    """For a `DLPackArray` or a `CudaArray`. None if no CUDA driver knows its memory."""
