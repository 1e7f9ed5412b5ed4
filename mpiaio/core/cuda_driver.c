#include "cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>

struct CudaDriver cuda;
static char why_not_loaded[2 * CUDA_TEXT_SIZE];

static bool find_functions(void *library) {
#define FIND(name, ...) &&(cuda.name = dlsym(library, #name))
    return library CUDA_FUNCTIONS(FIND);
}

static void load(void) {
    CudaError error = {0};
    if (!find_functions(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)))
        snprintf(why_not_loaded, sizeof why_not_loaded, "%s", dlerror());
    else if (!CUDA_CALL(&error, cuInit, 0)) cuda_describe(error, why_not_loaded);
}

const char *cuda_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *why_not_loaded ? why_not_loaded : NULL;
}

void cuda_describe(CudaError error, char text[CUDA_TEXT_SIZE]) {
    const char *name = NULL;
    cuda.cuGetErrorName(error.result, &name);
    snprintf(text, CUDA_TEXT_SIZE, "the CUDA driver's %s failed with %s (%d)", error.call,
             name ? name : "an unknown error", error.result);
}

int cuda_locate(uint64_t address, bool *host_can_address, CudaError *error) {
    int memory_type = 0, is_managed = 0, ordinal = -1;
    int attributes[] = {CUDA_MEMORY_TYPE, CUDA_IS_MANAGED, CUDA_DEVICE_ORDINAL};
    void *values[] = {&memory_type, &is_managed, &ordinal};
    int result = cuda.cuPointerGetAttributes(3, attributes, values, address);
    /* The manual gives two answers for a foreign address: this error, and success with no type. */
    if (result == CUDA_INVALID_CONTEXT || !cuda_note(error, "cuPointerGetAttributes", result))
        return -1;
    *host_can_address = is_managed || memory_type == CUDA_HOST_MEMORY;
    return memory_type ? ordinal : -1;
}
