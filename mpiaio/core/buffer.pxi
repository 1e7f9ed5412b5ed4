# The declarations of buffer.h, as a part of api.pxd.

cdef extern from "mpiaio/core/buffer.h" nogil:
    ctypedef struct Typerep:
        int64_t size, extent, start, low, high, child_count, entry_count
        const Typerep** children
        const int64_t* displacements
        const int64_t* ends
        int64_t entry_size

    struct ChainPart:
        char* base
        int64_t end

    ctypedef struct Chain:
        int64_t count
        ChainPart* parts

    struct DeviceArray:  # of staging.h
        void* gpu
        void* owner

    ctypedef struct Buffer:
        char* base
        int64_t nbytes
        uint64_t contents
        const Typerep* typerep
        const Chain* chain
        DeviceArray* device
        int64_t skipped
        uint8_t swap_width
        bint exceeds_cache, reinterprets

    ctypedef struct Storage:
        int64_t nbytes
        char* bytes

    ctypedef void (*Kernel)(const char* left, const char* right, char* out, int64_t nbytes) noexcept

    enum: BEYOND_CACHE

    int64_t typerep_runs(const Typerep*, int64_t offset, int64_t size, int64_t* starts, int64_t*)
    int64_t typerep_displacement(const Typerep*, int64_t offset)
    int64_t common_entry_size(const int64_t* ends, int64_t count)
    int64_t merge_adjacent_runs(int64_t* displacements, int64_t* ends, int64_t count)
    bint entries_are_strided(const int64_t*, const int64_t* ends, int64_t count, int64_t* stride)
    int find_kernel(const char* name)
    Kernel numbered_kernel(int number)
    Storage* storage_new(int64_t nbytes)
    Storage* storage_retain(Storage*)
    void storage_release(Storage*)
    Buffer buffer_slice(const Buffer* whole, int64_t offset, int64_t nbytes)
    bint buffer_is_dense(const Buffer*)
    void buffer_read(const Buffer*, int64_t offset, char* out, int64_t size)
    bint buffer_copy(const Buffer* source, const Buffer* target)
    bint buffer_reduce(Kernel, int64_t unit, const Buffer* left, const Buffer*, const Buffer* out)
    bint buffers_may_overlap(const Buffer* one, const Buffer* other)
