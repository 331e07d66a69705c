/* Commands for PDs, MRs, MWs and AHs. */

#include "sim/rdma/uverbs.h"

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

long uverbs_reg_mr(struct uverbs_command *command)
{
    const struct ib_uverbs_reg_mr *request = command->request;
    const unsigned writing = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
    struct pd *pd = pd_of(command, request->pd_handle);
    struct mr *mr;
    struct pin *pin;
    int error = mr_check_access(request->access_flags);

    if (!pd || request->start % PAGE_BYTES != request->hca_va % PAGE_BYTES)
        return -EINVAL;
    if (error ||
        (error = mr_create(pd, request->hca_va, request->length, request->access_flags, &mr)))
        return error;
    error = pin_create(command->thread->process, request->start, request->length,
                       request->access_flags & writing, &pin);
    if (error) {
        mr_destroy(mr);
        return error;
    }
    mr->memory = pin;
    mr->access |= command->thread->request.access & IBV_ACCESS_RELAXED_ORDERING;

    struct ib_uverbs_reg_mr_resp response = {object_add(command->context, OBJECT_MR, mr, 0)->handle,
                                             mr->lkey, mr->rkey};

    return RESPOND(command, response);
}

long uverbs_alloc_mw(struct uverbs_command *command)
{
    const struct ib_uverbs_alloc_mw *request = command->request;
    struct pd *pd = pd_of(command, request->pd_handle);
    struct mr *mw;
    int error = pd ? mw_create(pd, request->mw_type, &mw) : -EINVAL;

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

    int error = pd ? ah_create(pd, &attr, &ah) : -EINVAL;

    if (error)
        return after_neighbour_timeout(command->thread, error);

    /* With a number of 0 the provider would resolve the address itself. */
    uint32_t handle = object_add(command->context, OBJECT_AH, ah, 0)->handle;
    struct rxe_create_ah_resp driver = {.ah_num = 1};

    return RESPOND_WITH(command, handle, driver);
}
