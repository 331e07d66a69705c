/* ibv_rereg_mr, ibv_advise_mr, device memory, and MRs of that and of dma-bufs. */
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "shim/sim/features/features.h"
#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

#undef ibv_reg_mr_iova

/* libibverbs exports these for providers, and no public header has them. */
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);

bool has_paged_mrs;
static size_t off_host_mrs; /* spares the look-up to the many programs that have none */

static const void *off_host_key(int device_fd, uint32_t lkey)
{
    return number_key((const void *)(intptr_t)device_fd, OBJ_MR, lkey);
}

bool lkey_is_off_host(int device_fd, uint32_t lkey)
{
    return off_host_mrs && side_data_of(off_host_key(device_fd, lkey));
}

void features_mr_registered(const struct ibv_mr *mr, unsigned access, bool off_host)
{
    has_paged_mrs |= (access & IBV_ACCESS_ON_DEMAND) != 0;
    features_mr_deregistered(mr->context->cmd_fd, mr->lkey); /* its device may have been closed */
    off_host_mrs += off_host;
    if (off_host)
        check_alloc(side_data_create(off_host_key(mr->context->cmd_fd, mr->lkey), 1));
}

void features_mr_deregistered(int device_fd, uint32_t lkey)
{
    if (!lkey_is_off_host(device_fd, lkey))
        return;
    free(side_data_take(off_host_key(device_fd, lkey)));
    off_host_mrs--;
}

/* What libibverbs refuses by itself, or NULL. */
static const char *bad_rereg_input(const struct ibv_mr *mr, int flags, const void *addr,
                                   size_t length, int access)
{
    if (lkey_is_off_host(mr->context->cmd_fd, mr->lkey))
        return "Only a region of the host's memory can be changed.";
    if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
        return "A flag is unknown.";
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION && (!addr || !length))
        return "IBV_REREG_MR_CHANGE_TRANSLATION needs an address and a length.";
    if (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS))
        return "access must be 0 without IBV_REREG_MR_CHANGE_ACCESS.";
    return NULL;
}

int features_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
                      int access)
{
    if (!device_has(mr->context, FEATURE_REREG))
        return REAL(ibv_rereg_mr)(mr, flags, pd, addr, length, access);

    const char *why = bad_rereg_input(mr, flags, addr, length, access);
    bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
    struct ibv_mr old = *mr;

    if (why) {
        refuse_call(EINVAL, why);
        return IBV_REREG_MR_ERR_INPUT;
    }
    if (moves && REAL(ibv_dontfork_range)(addr, length))
        return IBV_REREG_MR_ERR_DONT_FORK_NEW;
    pd = flags & IBV_REREG_MR_CHANGE_PD ? pd : mr->pd;

    struct ib_uverbs_rereg_mr_resp keys;
    struct ib_uverbs_rereg_mr request = {.response = (uintptr_t)&keys,
                                         .mr_handle = mr->handle,
                                         .flags = (uint32_t)flags,
                                         .start = (uintptr_t)addr,
                                         .length = length,
                                         .hca_va = (uintptr_t)addr,
                                         .pd_handle = pd->handle,
                                         .access_flags = (uint32_t)access};

    if (SEND_COMMAND(mr->context, IB_USER_VERBS_CMD_REREG_MR, request, sizeof(keys)))
        return moves && REAL(ibv_dofork_range)(addr, length) ? IBV_REREG_MR_ERR_CMD_AND_DO_FORK_NEW
                                                             : IBV_REREG_MR_ERR_CMD;
    has_paged_mrs |= (access & IBV_ACCESS_ON_DEMAND) != 0;
    mr->lkey = keys.lkey;
    mr->rkey = keys.rkey;
    mr->pd = pd;
    if (!moves)
        return 0;
    NOTIFY_BACKEND(release_range, (uintptr_t)old.addr, old.length);
    mr->addr = addr;
    mr->length = length;
    return REAL(ibv_dofork_range)(old.addr, old.length) ? IBV_REREG_MR_ERR_DO_FORK_OLD : 0;
}

/* The supervisor takes the program's flags from `current`. This one keeps libibverbs from madvise.
 */
static struct ibv_mr *register_off_host(struct ibv_pd *pd, struct off_host_mr memory, size_t length,
                                        uint64_t iova)
{
    struct ibv_mr *mr =
        REAL(ibv_reg_mr_iova2)(pd, &memory, length, iova, ACCESS_OFF_HOST | IBV_ACCESS_ON_DEMAND);

    if (mr)
        mr->addr = memory.is_dmabuf ? (void *)memory.offset : NULL;
    return mr;
}

struct ibv_mr *features_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                      uint64_t iova, int fd, int access)
{
    if (!device_has(pd->context, FEATURE_DMABUF))
        return REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access);
    return register_off_host(pd, (struct off_host_mr){offset, true, fd}, length, iova);
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
                                size_t length, unsigned int access)
{
    return register_off_host(pd, (struct off_host_mr){offset, false, (int32_t)dm->handle}, length,
                             0);
}

static int copy_dm(struct ibv_dm *dm, uint64_t offset, const void *host, size_t length,
                   bool to_device)
{
    struct copy_dm_command request = {(uintptr_t)host, offset, length, dm->handle, to_device};

    return SEND_COMMAND(dm->context, COMMAND_COPY_DM, request, 0);
}

static int memcpy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *host, size_t length)
{
    return copy_dm(dm, offset, host, length, true);
}

static int memcpy_from_dm(void *host, struct ibv_dm *dm, uint64_t offset, size_t length)
{
    return copy_dm(dm, offset, host, length, false);
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
    uint32_t handle = 0;
    struct alloc_dm_command request = {(uintptr_t)&handle, attr->length, attr->log_align_req,
                                       attr->comp_mask};

    if (SEND_COMMAND(context, COMMAND_ALLOC_DM, request, sizeof(handle)))
        return NULL;

    struct ibv_dm *dm = check_alloc(malloc(sizeof(*dm)));

    *dm = (struct ibv_dm){context, memcpy_to_dm, memcpy_from_dm, IBV_DM_MASK_HANDLE, handle};
    return dm;
}

static int free_dm(struct ibv_dm *dm)
{
    int error = SEND_COMMAND(dm->context, COMMAND_FREE_DM, dm->handle, 0);

    if (!error)
        free(dm);
    return error;
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                     struct ibv_sge *sges, uint32_t count)
{
    struct advise_command request = {(uintptr_t)sges, pd->handle, advice, flags, count};

    return SEND_COMMAND(pd->context, COMMAND_ADVISE_MR, request, 0);
}

void fill_memory_slots(struct verbs_context *context)
{
    if (device_has(&context->context, FEATURE_ODP))
        FILL_SLOT(context, advise_mr, advise_mr);
    if (device_has(&context->context, FEATURE_DEVICE_MEMORY)) {
        FILL_SLOT(context, alloc_dm, alloc_dm);
        FILL_SLOT(context, free_dm, free_dm);
        FILL_SLOT(context, reg_dm_mr, reg_dm_mr);
    }
}
