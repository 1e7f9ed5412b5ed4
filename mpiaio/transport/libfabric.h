/* The part of libfabric's binary interface that the transport uses, so that building needs no
 * headers. Nearly all of its calls go through tables of functions, whose layout never changes.
 *
 * A struct ends after the last field that is used, unless the caller allocates it. Each is followed
 * by libfabric's name for it, and OFI_X is its FI_X: tests/core/test_libfabric.py compares them. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define OFI_MSG (1ULL << 1)
#define OFI_RMA (1ULL << 2)
#define OFI_READ (1ULL << 8)
#define OFI_RECV (1ULL << 10)
#define OFI_SEND (1ULL << 11)
#define OFI_REMOTE_READ (1ULL << 12)
#define OFI_CONTEXT2 (1ULL << 52)
#define OFI_CONTEXT (1ULL << 59)
#define OFI_ORDER_SAS (1ULL << 8)
#define OFI_ADDR_UNSPEC UINT64_MAX

enum {
    OFI_MR_LOCAL = 1 << 2,
    OFI_MR_VIRT_ADDR = 1 << 4,
    OFI_MR_ALLOCATED = 1 << 5,
    OFI_MR_PROV_KEY = 1 << 6,
    OFI_MR_ENDPOINT = 1 << 9,
    OFI_EP_RDM = 3,
    OFI_PROTO_RXD = 12,
    OFI_THREAD_DOMAIN = 3,
    OFI_PROGRESS_MANUAL = 2,
    OFI_RM_ENABLED = 2,
    OFI_AV_TABLE = 2,
    OFI_CQ_FORMAT_TAGGED = 4,
    OFI_WAIT_NONE = 0,
    OFI_WAIT_FD = 3,
    OFI_GETWAIT = 5,
    OFI_ENABLE = 6,
    OFI_EAVAIL = 259,
};

/* ---- What a provider offers ---- */

typedef struct {
    uint64_t caps, mode, op_flags, msg_order, comp_order;
    size_t inject_size;
} FiTxAttr; /* fi_tx_attr */

typedef struct {
    uint64_t caps, mode, op_flags, msg_order;
} FiRxAttr; /* fi_rx_attr */

typedef struct {
    int type;
    uint32_t protocol, protocol_version;
    size_t max_msg_size;
} FiEpAttr; /* fi_ep_attr */

typedef struct {
    void *domain;
    char *name;
    int threading, control_progress, data_progress, resource_mgmt, av_type, mr_mode;
    size_t mr_key_size;
} FiDomainAttr; /* fi_domain_attr */

typedef struct {
    void *fabric;
    char *name, *prov_name;
} FiFabricAttr; /* fi_fabric_attr */

typedef struct FiInfo {
    struct FiInfo *next;
    uint64_t caps, mode;
    uint32_t addr_format;
    size_t src_addrlen, dest_addrlen;
    void *src_addr, *dest_addr, *handle;
    FiTxAttr *tx_attr;
    FiRxAttr *rx_attr;
    FiEpAttr *ep_attr;
    FiDomainAttr *domain_attr;
    FiFabricAttr *fabric_attr;
} FiInfo; /* fi_info */

/* ---- What the caller allocates ---- */

typedef struct {
    void *internal[8];
} FiContext; /* fi_context2, whole */

typedef struct {
    int type, rx_ctx_bits;
    size_t count, ep_per_node;
    const char *name;
    void *map_addr;
    uint64_t flags;
} FiAvAttr; /* fi_av_attr, whole */

typedef struct {
    size_t size;
    uint64_t flags;
    int format, wait_obj, signaling_vector, wait_cond;
    void *wait_set;
} FiCqAttr; /* fi_cq_attr, whole */

typedef struct {
    void *op_context;
    uint64_t flags;
    size_t len;
    void *buf;
    uint64_t data, tag;
} FiCompletion; /* fi_cq_tagged_entry, whole */

typedef struct {
    void *op_context;
    uint64_t flags;
    size_t len;
    void *buf;
    uint64_t data, tag;
    size_t olen;
    int err, prov_errno;
    void *err_data;
    size_t err_data_size;
    uint64_t reserved[4]; /* later releases have more fields */
} FiError;                /* fi_cq_err_entry, whole */

/* ---- Objects. Each begins with a Fid, so the tables take them as `void *`. ---- */

typedef struct {
    size_t size;
    int (*close)(void *fid);
    int (*bind)(void *fid, void *other, uint64_t flags);
    int (*control)(void *fid, int command, void *argument);
} FiOps; /* fi_ops */

typedef struct {
    size_t fclass;
    void *context;
    FiOps *ops;
} Fid; /* fid, whole */

typedef struct {
    Fid fid;
    void *mem_desc;
    uint64_t key;
} FiRegion; /* fid_mr */

typedef struct {
    size_t size;
    int (*insert)(void *av, const void *addresses, size_t count, uint64_t *numbers, uint64_t flags,
                  void *context);
} FiAvOps; /* fi_ops_av */

typedef struct {
    Fid fid;
    FiAvOps *ops;
} FiAv; /* fid_av */

typedef struct {
    size_t size;
    ssize_t (*read)(void *cq, FiCompletion *completions, size_t count);
    void *readfrom;
    ssize_t (*readerr)(void *cq, FiError *error, uint64_t flags);
} FiCqOps; /* fi_ops_cq */

typedef struct {
    Fid fid;
    FiCqOps *ops;
} FiCq; /* fid_cq */

typedef struct {
    size_t size;
    void *setname;
    int (*getname)(void *ep, void *address, size_t *size);
} FiCmOps; /* fi_ops_cm */

typedef struct {
    size_t size;
    ssize_t (*recv)(void *ep, void *into, size_t size, void *descriptor, uint64_t source,
                    void *context);
    void *recvv, *recvmsg;
    ssize_t (*send)(void *ep, const void *data, size_t size, void *descriptor, uint64_t target,
                    void *context);
    void *sendv, *sendmsg;
    ssize_t (*inject)(void *ep, const void *data, size_t size, uint64_t target);
} FiMsgOps; /* fi_ops_msg */

typedef struct {
    size_t size;
    ssize_t (*read)(void *ep, void *into, size_t size, void *descriptor, uint64_t source,
                    uint64_t address, uint64_t key, void *context);
} FiRmaOps; /* fi_ops_rma */

typedef struct {
    Fid fid;
    void *ops;
    FiCmOps *cm;
    FiMsgOps *msg;
    FiRmaOps *rma;
} FiEp; /* fid_ep */

typedef struct {
    size_t size;
    int (*av_open)(void *domain, FiAvAttr *attributes, FiAv **av, void *context);
    int (*cq_open)(void *domain, FiCqAttr *attributes, FiCq **cq, void *context);
    int (*endpoint)(void *domain, FiInfo *info, FiEp **ep, void *context);
} FiDomainOps; /* fi_ops_domain */

typedef struct {
    size_t size;
    int (*reg)(void *domain, const void *memory, size_t size, uint64_t access, uint64_t offset,
               uint64_t key, uint64_t flags, FiRegion **region, void *context);
} FiMrOps; /* fi_ops_mr */

typedef struct {
    Fid fid;
    FiDomainOps *ops;
    FiMrOps *mr;
} FiDomain; /* fid_domain */

typedef struct {
    size_t size;
    int (*domain)(void *fabric, FiInfo *info, FiDomain **domain, void *context);
    void *passive_ep, *eq_open, *wait_open;
    int (*trywait)(void *fabric, Fid **fids, int count);
} FiFabricOps; /* fi_ops_fabric */

typedef struct {
    Fid fid;
    FiFabricOps *ops;
} FiFabric; /* fid_fabric */
