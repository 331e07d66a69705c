/* Memory regions. Every way of registering one gives the event of ibv_reg_mr(). */
#include "shim/verbs/wrappers.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* The start of struct ibv_mr_init_attr, and its mask. The headers of rdma-core 44 lack them. */
struct mr_init_attr {
    size_t length;
    int access;
    uint64_t comp_mask, iova;
    void *addr;
    int fd;
    uint64_t fd_offset;
};

enum { MR_HAS_IOVA = 1, MR_HAS_ADDR = 2, MR_HAS_FD_OFFSET = 8 };

struct ibv_mr *registration_done(struct ibv_mr *mr, const struct ibv_pd *pd,
                                 struct ibv_reg_mr_fields given)
{
    struct event *event = EVENT(ibv_reg_mr, NULL, .error = error_unless(mr));

    scope_set_device(pd->context);
    if (!mr)
        record_memlock();
    if (mr)
        NOTIFY_BACKEND(mr_registered, mr, (unsigned)given.access, given.off_host);
    if (mr && !given.off_host)
        NOTIFY_BACKEND(host_mr_registered, mr,
                       given.access & IBV_ACCESS_ZERO_BASED ? 0 : given.iova);
    given.error = event->as_ibv_reg_mr.error;
    given.pd = pd->handle;
    given.lkey = mr ? mr->lkey : 0;
    given.rkey = mr ? mr->rkey : 0;
    event->as_ibv_reg_mr = given;
    record(event);
    return mr;
}

/* In libibverbs one form calls another. Only the outermost is recorded, and put to the rules. */
#define REGISTER(real, flags, ...)        \
    if (current.call == EVENT_ibv_reg_mr) \
        return real;                      \
    ENTER_OR_FAIL(ibv_reg_mr, NO_OBJECT); \
    current.access = (uint32_t)(flags);   \
    return registration_done(real, pd,    \
                             (struct ibv_reg_mr_fields){.access = (uint32_t)(flags), __VA_ARGS__})

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    REGISTER(REAL(ibv_reg_mr)(pd, addr, length, access), access, .addr = (uintptr_t)addr,
             .length = length, .iova = (uintptr_t)addr);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                        int access)
{
    REGISTER(REAL(ibv_reg_mr_iova)(pd, addr, length, iova, access), access, .addr = (uintptr_t)addr,
             .length = length, .iova = iova);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
                                         uint64_t iova, unsigned int access)
{
    REGISTER(REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access), access,
             .addr = (uintptr_t)addr, .length = length, .iova = iova);
}

/* The `addr` of an MR that is off the host is an offset in its dma-buf, or in device memory. */
EXPORTED struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                          uint64_t iova, int fd, int access)
{
    REGISTER(
        (backend.reg_dmabuf_mr ?: REAL(ibv_reg_dmabuf_mr))(pd, offset, length, iova, fd, access),
        access, .addr = offset, .length = length, .iova = iova, .off_host = true);
}

/* A simulated device may refuse the newer forms of registration, where a card has them. */
static struct ibv_mr *newer_form(struct ibv_mr *mr, const struct ibv_pd *pd, const char *name)
{
    report_unmodelled(pd->context->device, error_unless(mr) == EOPNOTSUPP ? EOPNOTSUPP : 0, name);
    return mr;
}

#define NEWER_FORM(name, ...) newer_form(REAL_NEWER(name)(pd, __VA_ARGS__), pd, #name)

NEWER_CALL(struct ibv_mr *, mlx5dv_reg_dmabuf_mr, struct ibv_pd *pd, uint64_t offset, size_t length,
           uint64_t iova, int fd, int access, int vendor_access)
{
    REGISTER(NEWER_FORM(mlx5dv_reg_dmabuf_mr, offset, length, iova, fd, access, vendor_access),
             access, .addr = offset, .length = length, .iova = iova, .off_host = true);
}

NEWER_CALL(struct ibv_mr *, ibv_reg_mr_ex, struct ibv_pd *pd, const struct mr_init_attr *attr)
{
    bool on_host = attr->comp_mask & MR_HAS_ADDR;
    uint64_t offset = attr->comp_mask & MR_HAS_FD_OFFSET ? attr->fd_offset : 0;
    uint64_t addr = on_host ? (uintptr_t)attr->addr : offset;

    REGISTER(NEWER_FORM(ibv_reg_mr_ex, attr), attr->access, .addr = addr, .length = attr->length,
             .iova = attr->comp_mask & MR_HAS_IOVA ? attr->iova : addr, .off_host = !on_host);
}

NEWER_CALL(struct ibv_mr *, ibv_reg_buf_mr, struct ibv_pd *pd, void *buffer, void *addr,
           size_t length, int access)
{
    REGISTER(NEWER_FORM(ibv_reg_buf_mr, buffer, addr, length, access), access,
             .addr = (uintptr_t)addr, .length = length, .iova = (uintptr_t)addr);
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
                                size_t length, unsigned int access)
{
    REGISTER(provider_of(pd->context)->reg_dm_mr(pd, dm, offset, length, access), access,
             .addr = offset, .length = length, .off_host = true);
}

/* It takes any address, and has no memory behind it; see ibv_alloc_null_mr(3). */
static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
    REGISTER(provider_of(pd->context)->alloc_null_mr(pd), IBV_ACCESS_LOCAL_WRITE,
             .length = SIZE_MAX, .off_host = true);
}

void wrap_special_mrs(struct verbs_context *context, struct provider_ops *provider)
{
    WRAP_ENTRY(context, provider, reg_dm_mr, reg_dm_mr);
    WRAP_ENTRY(context, provider, alloc_null_mr, alloc_null_mr);
}

/* Arguments that the flags do not select may be uninitialised, and must not reach the digest. */
EXPORTED int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr,
                          size_t length, int access)
{
    ENTER_OR_FAIL(ibv_rereg_mr, MINUS_ONE);
    scope_set_device(mr->context);

    uint32_t old_lkey = mr->lkey;
    int result = (backend.rereg_mr ?: REAL(ibv_rereg_mr))(mr, flags, pd, addr, length, access);
    bool changed = !result || result == IBV_REREG_MR_ERR_DO_FORK_OLD;
    bool moved = flags & IBV_REREG_MR_CHANGE_TRANSLATION;

    if (changed)
        NOTIFY_BACKEND(mr_reregistered, mr, old_lkey, moved);
    RECORD(ibv_rereg_mr, NULL, .error = changed ? 0 : error_of(result), .old_lkey = old_lkey,
           .flags = (uint32_t)flags, .pd = mr->pd->handle,
           .addr = (uintptr_t)(moved ? addr : mr->addr), .length = moved ? length : mr->length,
           .access = flags & IBV_REREG_MR_CHANGE_ACCESS ? (uint32_t)access : 0, .lkey = mr->lkey,
           .rkey = mr->rkey);
    return result;
}

EXPORTED struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
    ENTER_OR_FAIL(ibv_import_mr, NO_OBJECT);
    scope_set_device(pd->context);

    struct ibv_mr *mr = REAL(ibv_import_mr)(pd, mr_handle);

    report_unmodelled(pd->context->device, error_unless(mr), IMPORTED_OBJECTS);
    RECORD(ibv_import_mr, NULL, .error = error_unless(mr), .pd = pd->handle,
           .length = mr ? mr->length : 0, .lkey = mr ? mr->lkey : 0, .rkey = mr ? mr->rkey : 0);
    return mr;
}

EXPORTED void ibv_unimport_mr(struct ibv_mr *mr)
{
    ENTER(ibv_unimport_mr);
    scope_set_device(mr->context);
    RECORD(ibv_unimport_mr, NULL, .lkey = mr->lkey);
    REAL(ibv_unimport_mr)(mr);
}

EXPORTED int ibv_dereg_mr(struct ibv_mr *mr)
{
    ENTER_OR_FAIL(ibv_dereg_mr, ERRNO);
    begin_destroy(mr->context, mr, OBJ_MR, mr->lkey);
    NOTIFY_BACKEND(release_range, (uintptr_t)mr->addr, mr->length);

    uint32_t lkey = mr->lkey;
    int device_fd = mr->context->cmd_fd, result = REAL(ibv_dereg_mr)(mr);

    if (!result)
        NOTIFY_BACKEND(mr_deregistered, device_fd, lkey);
    RECORD(ibv_dereg_mr, NULL, .error = error_of(result), .lkey = lkey);
    return result;
}
