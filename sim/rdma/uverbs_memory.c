/* Commands for PDs, MRs, MWs and AHs. */

#include "sim/rdma/features.h"

static struct pd *pd_of(const struct uverbs_command *command, uint32_t handle)
{
    const struct object *object = object_find(command->context, OBJECT_PD, handle);

    return object ? object->pd : NULL;
}

long uverbs_alloc_pd(struct uverbs_command *command)
{
    struct pd *pd;
    int error = pd_create(command->context->nic, &pd);

    return error ? error : RESPOND(command, object_add(command->context, OBJECT_PD, pd, 0)->handle);
}

static int pin_on_host(const struct uverbs_command *command, const struct registration *asked,
                       struct pin **pin)
{
    const unsigned writing = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

    if (asked->access & IBV_ACCESS_ON_DEMAND)
        return odp_pin(command, asked, pin);
    return pin_create(command->thread->process, asked->start, asked->length,
                      asked->access & writing, pin);
}

static int pin_off_host(const struct uverbs_command *command, struct registration asked,
                        struct pin **pin)
{
    struct off_host_mr memory;

    if (PEEK(command->thread, asked.start, memory))
        return -EFAULT;
    if (!has_feature(command, memory.is_dmabuf ? FEATURE_DMABUF : FEATURE_DEVICE_MEMORY))
        return -EOPNOTSUPP;
    asked.start = memory.offset;
    return memory.is_dmabuf ? dmabuf_pin(command, memory.source, &asked, pin)
                            : dm_pin(command, (uint32_t)memory.source, &asked, pin);
}

static const struct pager *pager_for(unsigned access)
{
    return access & IBV_ACCESS_ON_DEMAND ? &odp_pager : NULL;
}

long uverbs_reg_mr(struct uverbs_command *command)
{
    const struct ib_uverbs_reg_mr *request = command->request;
    const unsigned host_only = IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB;
    unsigned program_access = command->thread->request.access;
    bool off_host = request->access_flags & ~program_access & ACCESS_OFF_HOST;
    struct registration asked = {request->start, request->length, request->hca_va,
                                 off_host ? program_access
                                          : request->access_flags |
                                                (program_access & IBV_ACCESS_RELAXED_ORDERING)};
    struct pd *pd = pd_of(command, request->pd_handle);
    struct mr *mr;
    struct pin *pin = NULL;
    int error = mr_check_access(command->context->nic, asked.access);

    if (!off_host && command->context->nic->setup->quirks.ignores_zero_based)
        asked.access &= ~(unsigned)IBV_ACCESS_ZERO_BASED;
    if (!off_host && (asked.start - asked.iova) % PAGE_BYTES)
        return -EINVAL;
    if (!pd)
        return no_such_handle(command->context, request->pd_handle);
    if (off_host && asked.access & host_only)
        return refuse(command, EINVAL, "Access 0x%x is only for the host's memory.",
                      asked.access & host_only);
    if (error || (error = mr_create(pd, asked.iova, asked.length, asked.access, &mr)))
        return error;
    if ((error =
             off_host ? pin_off_host(command, asked, &pin) : pin_on_host(command, &asked, &pin))) {
        mr_destroy(mr);
        return error;
    }
    mr_set_memory(mr, pin, pager_for(asked.access));

    struct ib_uverbs_reg_mr_resp response = {object_add(command->context, OBJECT_MR, mr, 0)->handle,
                                             mr->lkey, mr->rkey};

    return RESPOND(command, response);
}

/*
 * mlx5 keeps an MR's key if its table of pages has room for the new range. Those tables come in
 * powers of two. No program may count on that, so a device with a key of each kind never does.
 */
static bool keeps_keys(const struct mr *mr, const struct registration *asked)
{
    enum { MIN_TABLE_BYTES = 4 * PAGE_BYTES };

    return mr->lkey == mr->rkey && !((mr->access | asked->access) & IBV_ACCESS_ON_DEMAND) &&
           asked->length >= mr->length &&
           __builtin_clzll(MAX(asked->length, MIN_TABLE_BYTES) - 1) ==
               __builtin_clzll(MAX(mr->length, MIN_TABLE_BYTES) - 1);
}

/* Nothing changes unless all of it can. The old pages count against the limit until the end. */
static int reregister(const struct uverbs_command *command, struct mr *mr, struct pd *pd,
                      const struct registration *asked, bool moves)
{
    struct pin *old = mr->memory, *pin = old;
    bool repins = moves || (mr->access ^ asked->access) & IBV_ACCESS_ON_DEMAND;
    int error = mr_check_access(pd->nic, asked->access);

    if (error)
        return refuse(command, -error, "No region of this device can have access 0x%x.",
                      asked->access);
    if (asked->length > pd->nic->setup->limits.mr_bytes && moves)
        return refuse(command, EINVAL, "length is more than the device's max_mr_size.");
    if (mr->bound_mws)
        return refuse(command, EBUSY, "A memory window is bound to the region.");
    if (repins && (error = pin_on_host(command, asked, &pin)))
        return error == -EFAULT ? refuse(command, EFAULT,
                                         "Not all of the range is mapped with the rights it needs.")
                                : error;
    mr_change(mr, pd, asked->iova, asked->length, asked->access, repins && !keeps_keys(mr, asked));
    mr_set_memory(mr, pin, pager_for(asked->access));
    if (repins)
        pin_destroy(old);
    return 0;
}

long uverbs_rereg_mr(struct uverbs_command *command)
{
    const struct ib_uverbs_rereg_mr *request = command->request;
    const struct object *object = object_find(command->context, OBJECT_MR, request->mr_handle);
    bool moves = request->flags & IBV_REREG_MR_CHANGE_TRANSLATION;

    if (!has_feature(command, FEATURE_REREG))
        return -EOPNOTSUPP;
    if (!request->flags || request->flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
        return refuse(command, EINVAL, "flags must name what is to change.");
    if (!object)
        return no_such_handle(command->context, request->mr_handle);

    struct mr *mr = object->mr;
    struct pd *pd =
        request->flags & IBV_REREG_MR_CHANGE_PD ? pd_of(command, request->pd_handle) : mr->pd;
    struct registration asked = {
        moves ? request->start : pin_start(mr->memory), moves ? request->length : mr->length,
        moves ? request->hca_va : mr->iova,
        request->flags & IBV_REREG_MR_CHANGE_ACCESS ? request->access_flags : mr->access};

    if (is_dmabuf(mr->memory) || is_device_memory(mr->memory))
        return refuse(command, EINVAL, "Only a region of the host's memory can be changed.");

    int error = pd ? reregister(command, mr, pd, &asked, moves)
                   : no_such_handle(command->context, request->pd_handle);
    struct ib_uverbs_rereg_mr_resp response = {mr->lkey, mr->rkey};

    return error ?: RESPOND(command, response);
}

long uverbs_alloc_mw(struct uverbs_command *command)
{
    const struct ib_uverbs_alloc_mw *request = command->request;
    struct pd *pd = pd_of(command, request->pd_handle);
    struct mr *mw;
    int error = pd ? mw_create(pd, request->mw_type, &mw)
                   : no_such_handle(command->context, request->pd_handle);

    if (error)
        return error;

    struct ib_uverbs_alloc_mw_resp response = {
        object_add(command->context, OBJECT_MW, mw, 0)->handle, mw->rkey};

    return RESPOND(command, response);
}

long uverbs_create_ah(struct uverbs_command *command)
{
    const struct ib_uverbs_create_ah *request = command->request;
    const struct ib_uverbs_ah_attr *given = &request->attr;
    struct ibv_ah_attr attr = {.grh = {.sgid_index = given->grh.sgid_index,
                                       .hop_limit = given->grh.hop_limit,
                                       .traffic_class = given->grh.traffic_class},
                               .dlid = given->dlid,
                               .sl = given->sl,
                               .is_global = given->is_global,
                               .port_num = given->port_num};
    struct pd *pd = pd_of(command, request->pd_handle);
    struct ah *ah;

    memcpy(&attr.grh.dgid, given->grh.dgid, sizeof(attr.grh.dgid));

    int error =
        pd ? ah_create(pd, &attr, &ah) : no_such_handle(command->context, request->pd_handle);

    if (error)
        return after_neighbour_timeout(command->thread, error);

    /* With a number of 0 the provider would resolve the address itself. */
    uint32_t handle = object_add(command->context, OBJECT_AH, ah, 0)->handle;
    struct rxe_create_ah_resp driver = {.ah_num = 1};

    return RESPOND_WITH(command, handle, driver);
}
