/* libfabric itself: loading it, a process's one endpoint, and registered memory. */
#pragma once
#include "../core/system.h"
#include "libfabric.h"

enum {
    LONGEST_ADDRESS = 256,
    LARGEST_READ = 16 << 20,
    KEYS_PER_DRAW = 32,
};

typedef struct Endpoint {
    FiEp *ep; /* NULL unless it is open */
    FiCq *cq;
    FiAv *av;
    FiDomain *domain;
    FiFabric *fabric;
    FiInfo *devices, *device;
    int wait_descriptor; /* the provider's, or -1 if it must be polled */
    int timer;           /* a timerfd, for the transport */
    size_t inject_size;  /* up to here, the provider copies a packet at the call */
    char address[LONGEST_ADDRESS];
    size_t address_size;
    char error[512]; /* why the last call that returned false has failed */

    List blocks;
    uint64_t keys[KEYS_PER_DRAW];
    int key_count;
    struct {
        int (*getinfo)(uint32_t, const char *, const char *, uint64_t, const FiInfo *, FiInfo **);
        FiInfo *(*dupinfo)(const FiInfo *);
        void (*freeinfo)(FiInfo *);
        int (*fabric)(FiFabricAttr *, FiFabric **, void *);
        const char *(*strerror)(int);
    } library;
} Endpoint;

/* The steps of opening one. They leave the process's signal handlers as they were. */
Endpoint *endpoint_new(void);
bool endpoint_load(Endpoint *self, const char *library);
/* List in `devices` those that suit the transport, the best first. `provider` may be NULL. */
bool endpoint_find(Endpoint *self, const char *provider);
bool endpoint_open(Endpoint *self, FiInfo *device);

/* End all its operations, without completions. */
void endpoint_stop(Endpoint *self);
/* In a forked child, the provider's objects are the parent's, and are left alone. */
void endpoint_free(Endpoint *self, bool is_inherited);

/* Whether the provider reads and writes only registered memory, even on this side. */
static inline bool endpoint_needs_registration(const Endpoint *self) {
    return self->device->domain_attr->mr_mode & OFI_MR_LOCAL;
}

/* ofi_rxd only imitates them with datagrams, and stalls when both sides read and send at once. */
static inline bool endpoint_has_reads(const Endpoint *self) {
    return self->device->ep_attr->protocol != OFI_PROTO_RXD;
}

/* Whether it is one of the providers that run on the kernel's sockets, and not on a device. */
static inline bool endpoint_uses_sockets(const Endpoint *self) {
    const char *name = self->device->fabric_attr->prov_name;
    return !strncmp(name, "tcp", 3) || !strncmp(name, "net", 3) || !strcmp(name, "sockets");
}

/* NULL if the provider refuses, as it does past `ulimit -l`. */
FiRegion *endpoint_register(Endpoint *self, const void *memory, int64_t size, uint64_t access);
/* What the peer must call the first byte of a region. */
uint64_t endpoint_remote_address(const Endpoint *self, const void *memory);
/* Memory for packets, which lasts as long as the endpoint; or NULL. */
char *endpoint_allocate(Endpoint *self, int64_t size, void **descriptor);

/* Any of the provider's objects, or NULL. */
static inline void close_object(void *object) {
    if (object) ((Fid *)object)->ops->close(object);
}
