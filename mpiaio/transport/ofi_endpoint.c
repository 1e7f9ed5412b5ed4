#include "ofi_endpoint.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { INTERFACE_VERSION = 1 << 16 | 11 };

typedef struct {
    Node in_endpoint;
    char *memory;
    int64_t size;
    FiRegion *region;
} Block;

/* ---- Signals ---- */

typedef struct {
    sigset_t mask;
    struct sigaction actions[NSIG];
} Signals;

/* Some providers, and the libraries that they load, install handlers that end the process on SIGINT
 * and SIGTERM. Some start threads, which inherit the mask and must not take the program's signals.
 */
static void save_signals(Signals *saved) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved->mask);
    memset(saved->actions, 0, sizeof saved->actions);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &saved->actions[number]);
}

static void restore_signals(const Signals *saved) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (!sigaction(number, NULL, &now) && now.sa_handler != saved->actions[number].sa_handler)
            sigaction(number, &saved->actions[number], NULL);
    }
    pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
}

/* ---- Opening ---- */

Endpoint *endpoint_new(void) {
    Endpoint *self = allocate_record(sizeof(Endpoint));
    self->wait_descriptor = self->timer = -1;
    return self;
}

static bool succeeds(Endpoint *self, const char *call, int result) {
    if (result)
        snprintf(self->error, sizeof self->error, "%s: %s", call, self->library.strerror(-result));
    return !result;
}

bool endpoint_load(Endpoint *self, const char *library) {
    Signals signals;
    save_signals(&signals);
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    restore_signals(&signals);
    /* A symbol's version fixes the layout of the structs that it takes. */
    if (handle && (self->library.getinfo = dlvsym(handle, "fi_getinfo", "FABRIC_1.3")) &&
        (self->library.dupinfo = dlvsym(handle, "fi_dupinfo", "FABRIC_1.3")) &&
        (self->library.freeinfo = dlvsym(handle, "fi_freeinfo", "FABRIC_1.3")) &&
        (self->library.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1")) &&
        (self->library.strerror = dlsym(handle, "fi_strerror")))
        return true;
    snprintf(self->error, sizeof self->error, "%s", dlerror());
    return false;
}

bool endpoint_find(Endpoint *self, const char *provider) {
    FiInfo *hints = self->library.dupinfo(NULL);
    if (!hints) return succeeds(self, "fi_dupinfo", -ENOMEM);
    hints->caps = OFI_MSG | OFI_SEND | OFI_RECV | OFI_RMA | OFI_READ | OFI_REMOTE_READ;
    hints->mode = OFI_CONTEXT | OFI_CONTEXT2;
    hints->ep_attr->type = OFI_EP_RDM, hints->ep_attr->max_msg_size = LARGEST_READ;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = OFI_ORDER_SAS;
    FiDomainAttr *domain = hints->domain_attr;
    domain->threading = OFI_THREAD_DOMAIN; /* all calls are under the engine's mutex */
    domain->control_progress = domain->data_progress = OFI_PROGRESS_MANUAL;
    domain->resource_mgmt = OFI_RM_ENABLED; /* a packet may come while no receive is posted */
    /* The demands that the transport can meet. The answer says which the provider makes. */
    domain->mr_mode =
        OFI_MR_LOCAL | OFI_MR_VIRT_ADDR | OFI_MR_ALLOCATED | OFI_MR_PROV_KEY | OFI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = (char *)provider;
    if (self->devices) self->library.freeinfo(self->devices);
    self->devices = NULL;
    Signals signals;
    save_signals(&signals);
    int result = self->library.getinfo(INTERFACE_VERSION, NULL, NULL, 0, hints, &self->devices);
    restore_signals(&signals);
    hints->fabric_attr->prov_name = NULL;
    self->library.freeinfo(hints);
    return result == -ENODATA || succeeds(self, "fi_getinfo", result);
}

static int open_queue(Endpoint *self) {
    FiCqAttr attributes = {.format = OFI_CQ_FORMAT_TAGGED, .wait_obj = OFI_WAIT_FD};
    if (!self->domain->ops->cq_open(self->domain, &attributes, &self->cq, NULL)) {
        if (self->cq->fid.ops->control(self->cq, OFI_GETWAIT, &self->wait_descriptor))
            self->wait_descriptor = -1;
        return 0;
    }
    self->cq = NULL, attributes.wait_obj = OFI_WAIT_NONE;
    return self->domain->ops->cq_open(self->domain, &attributes, &self->cq, NULL);
}

static bool open_objects(Endpoint *self, FiInfo *device) {
    FiAvAttr table = {.type = OFI_AV_TABLE};
    self->address_size = sizeof self->address;
    return succeeds(self, "fi_fabric",
                    self->library.fabric(device->fabric_attr, &self->fabric, NULL)) &&
           succeeds(self, "fi_domain",
                    self->fabric->ops->domain(self->fabric, device, &self->domain, NULL)) &&
           succeeds(self, "fi_av_open",
                    self->domain->ops->av_open(self->domain, &table, &self->av, NULL)) &&
           succeeds(self, "fi_cq_open", open_queue(self)) &&
           succeeds(self, "fi_endpoint",
                    self->domain->ops->endpoint(self->domain, device, &self->ep, NULL)) &&
           succeeds(self, "fi_ep_bind", self->ep->fid.ops->bind(self->ep, self->av, 0)) &&
           succeeds(self, "fi_ep_bind",
                    self->ep->fid.ops->bind(self->ep, self->cq, OFI_SEND | OFI_RECV)) &&
           succeeds(self, "fi_enable", self->ep->fid.ops->control(self->ep, OFI_ENABLE, NULL)) &&
           succeeds(self, "fi_getname",
                    self->ep->cm->getname(self->ep, self->address, &self->address_size));
}

bool endpoint_open(Endpoint *self, FiInfo *device) {
    self->device = device, self->inject_size = device->tx_attr->inject_size;
    self->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (self->timer < 0) return succeeds(self, "timerfd_create", -errno);
    Signals signals;
    save_signals(&signals);
    bool is_open = open_objects(self, device);
    restore_signals(&signals);
    return is_open;
}

/* ---- Closing ---- */

void endpoint_stop(Endpoint *self) {
    /* Under FI_MR_ENDPOINT, an endpoint does not close while regions are bound to it. */
    bool regions_go_first = self->ep && self->device->domain_attr->mr_mode & OFI_MR_ENDPOINT;
    if (!regions_go_first) close_object(self->ep), self->ep = NULL;
    list_each(block, &self->blocks, Block, in_endpoint)
        close_object(block->region), block->region = NULL;
    close_object(self->ep), self->ep = NULL;
}

void endpoint_free(Endpoint *self, bool is_inherited) {
    if (!is_inherited) {
        endpoint_stop(self);
        void *objects[] = {self->av, self->cq, self->domain, self->fabric};
        for (size_t index = 0; index < sizeof objects / sizeof *objects; index++)
            close_object(objects[index]);
        if (self->devices) self->library.freeinfo(self->devices);
    }
    list_each(block, &self->blocks, Block, in_endpoint) {
        if (!is_inherited) munmap(block->memory, block->size);
        free(block);
    }
    if (self->timer >= 0) close(self->timer);
    free(self);
}

/* ---- Memory ---- */

/* Whoever can reach the endpoint can read a region with its key, so that must be hard to guess. */
static bool draw_key(Endpoint *self, uint64_t *key) {
    if (!self->key_count) {
        if (getrandom(self->keys, sizeof self->keys, 0) != sizeof self->keys) return false;
        self->key_count = KEYS_PER_DRAW;
    }
    size_t size = self->device->domain_attr->mr_key_size;
    *key = self->keys[--self->key_count] >> (size && size < sizeof *key ? 64 - 8 * size : 0);
    return true;
}

FiRegion *endpoint_register(Endpoint *self, const void *memory, int64_t size, uint64_t access) {
    FiRegion *region;
    uint64_t key = 0;
    int mode = self->device->domain_attr->mr_mode;
    if (!self->ep || !(mode & OFI_MR_PROV_KEY || draw_key(self, &key)) ||
        self->domain->mr->reg(self->domain, memory, size, access, 0, key, 0, &region, NULL))
        return NULL;
    if (mode & OFI_MR_ENDPOINT && (region->fid.ops->bind(region, self->ep, 0) ||
                                   region->fid.ops->control(region, OFI_ENABLE, NULL))) {
        close_object(region);
        return NULL;
    }
    return region;
}

uint64_t endpoint_remote_address(const Endpoint *self, const void *memory) {
    return self->device->domain_attr->mr_mode & OFI_MR_VIRT_ADDR ? (uintptr_t)memory : 0;
}

char *endpoint_allocate(Endpoint *self, int64_t size, void **descriptor) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return NULL;
    madvise(memory, size, MADV_DONTFORK); /* after a copy on write, the device would miss it */
    FiRegion *region = NULL;
    if (endpoint_needs_registration(self) &&
        !(region = endpoint_register(self, memory, size, OFI_SEND | OFI_RECV))) {
        munmap(memory, size);
        return NULL;
    }
    Block *block = allocate_record(sizeof(Block));
    block->memory = memory, block->size = size, block->region = region;
    list_append(&self->blocks, &block->in_endpoint);
    *descriptor = region ? region->mem_desc : NULL;
    return memory;
}
