/* More transfers are under way than a device has pieces, as on a rank with many peers. They take
 * turns at random, each copying one array to another in fragments. */
#include "core/staging.h"

enum { TRANSFERS = 80, BYTES = 600000, LARGEST_FRAGMENT = 70000 };

void *test_allocate(size_t size, int kind, int device, char **bytes);

typedef struct {
    DeviceArray array;
    Buffer buffer;
    char *bytes;
} Side;

static struct Transfer {
    Side source, target;
    int64_t done;
} transfers[TRANSFERS];

static void allocate(Side *side, Gpu *gpu) {
    side->array.gpu = gpu;
    side->buffer = (Buffer){.base = test_allocate(BYTES, 0, 0, &side->bytes),
                            .nbytes = BYTES,
                            .typerep = &BYTE_TYPEREP,
                            .device = &side->array};
}

static bool has_arrived(struct Transfer *each) {
    return staging_settle(&each->source.buffer) && staging_settle(&each->target.buffer) &&
           !each->source.array.pieces && !each->target.array.pieces &&
           !memcmp(each->source.bytes, each->target.bytes, BYTES);
}

int main(void) {
    static char fragment[LARGEST_FRAGMENT];
    Gpu *gpu = cuda_load() ? NULL : gpu_open(0, &(CudaError){0});
    for (struct Transfer *each = transfers; each < transfers + TRANSFERS; each++) {
        allocate(&each->source, gpu), allocate(&each->target, gpu);
        for (int at = 0; at < BYTES; at += 50) each->source.bytes[at] = rand();
    }
    int arrived = 0;
    for (int left = TRANSFERS; left;) {
        struct Transfer *each = &transfers[rand() % TRANSFERS];
        int64_t size = smaller(1 + rand() % LARGEST_FRAGMENT, BYTES - each->done);
        if (!size) continue;
        staging_read(&each->source.buffer, each->done, fragment, size);
        staging_write(&each->target.buffer, each->done, fragment, size);
        if ((each->done += size) == BYTES) left--, arrived += has_arrived(each);
    }
    printf("%d of %d\n", arrived, TRANSFERS);
}
