/* Protection domains, memory regions, memory windows and address handles. */
#include "shim/verbs/wrappers.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENTER_OR_FAIL(ibv_alloc_pd, NO_OBJECT);
    scope_set_device(context);

    struct ibv_pd *pd = REAL(ibv_alloc_pd)(context);

    RECORD(ibv_alloc_pd, NULL, .error = error_unless(pd), .pd = pd ? pd->handle : 0);
    return pd;
}

EXPORTED int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENTER_OR_FAIL(ibv_dealloc_pd, ERRNO);
    begin_destroy(pd->context, pd, OBJ_PD, pd->handle);

    uint32_t handle = pd->handle;
    int result = REAL(ibv_dealloc_pd)(pd);

    RECORD(ibv_dealloc_pd, NULL, .error = error_of(result), .pd = handle);
    return result;
}

/* In libibverbs the two older forms call the third, so calling them would record the MR twice. */
static struct ibv_mr *register_memory(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                      unsigned access)
{
    current.access = access;

    struct ibv_mr *mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);

    scope_set_device(pd->context);
    if (!mr)
        record_memlock();
    RECORD(ibv_reg_mr, NULL, .error = error_unless(mr), .pd = pd->handle, .addr = (uintptr_t)addr,
           .length = length, .access = access, .lkey = mr ? mr->lkey : 0, .rkey = mr ? mr->rkey : 0,
           .iova = iova);
    return mr;
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    ENTER_OR_FAIL(ibv_reg_mr, NO_OBJECT);
    return register_memory(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                        int access)
{
    ENTER_OR_FAIL(ibv_reg_mr, NO_OBJECT);
    return register_memory(pd, addr, length, iova, (unsigned)access);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
                                         uint64_t iova, unsigned int access)
{
    ENTER_OR_FAIL(ibv_reg_mr, NO_OBJECT);
    return register_memory(pd, addr, length, iova, access);
}

EXPORTED int ibv_dereg_mr(struct ibv_mr *mr)
{
    ENTER_OR_FAIL(ibv_dereg_mr, ERRNO);
    begin_destroy(mr->context, mr, OBJ_MR, mr->lkey);
    NOTIFY_BACKEND(release_range, (uintptr_t)mr->addr, mr->length);

    uint32_t lkey = mr->lkey;
    int result = REAL(ibv_dereg_mr)(mr);

    RECORD(ibv_dereg_mr, NULL, .error = error_of(result), .lkey = lkey);
    return result;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    ENTER_OR_FAIL(ibv_alloc_mw, NO_OBJECT);
    scope_set_device(pd->context);

    struct ibv_mw *mw = provider_of(pd->context)->ops.alloc_mw(pd, type);

    RECORD(ibv_alloc_mw, NULL, .error = error_unless(mw), .pd = pd->handle, .type = type,
           .rkey = mw ? mw->rkey : 0);
    return mw;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    ENTER_OR_FAIL(ibv_bind_mw, ERRNO);
    scope_set_device(qp->context);

    struct wr_serials serials = {0};
    int result = backend.bind_mw ? backend.bind_mw(qp, mw, bind, &serials)
                                 : provider_of(qp->context)->ops.bind_mw(qp, mw, bind);

    RECORD(ibv_bind_mw, NULL, .error = error_of(result), .qpn = qp->qp_num, .wr_id = bind->wr_id,
           .rkey = mw->rkey, .addr = bind->bind_info.addr, .length = bind->bind_info.length,
           .access = bind->bind_info.mw_access_flags, .flags = bind->send_flags,
           .lkey = bind->bind_info.mr ? bind->bind_info.mr->lkey : 0,
           .serial = result ? 0 : serial_to_record(&serials, 0));
    serials_free(&serials);
    return result;
}

static int dealloc_mw(struct ibv_mw *mw)
{
    ENTER_OR_FAIL(ibv_dealloc_mw, ERRNO);
    begin_destroy(mw->context, mw, OBJ_MW, mw_index(mw->rkey));

    uint32_t rkey = mw->rkey;
    int result = provider_of(mw->context)->ops.dealloc_mw(mw);

    RECORD(ibv_dealloc_mw, NULL, .error = error_of(result), .rkey = rkey);
    return result;
}

void wrap_memory_windows(struct ibv_context *context)
{
    if (!context->ops.alloc_mw)
        return;
    context->ops.alloc_mw = alloc_mw;
    context->ops.bind_mw = bind_mw;
    context->ops.dealloc_mw = dealloc_mw;
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    ENTER_OR_FAIL(ibv_create_ah, NO_OBJECT);
    scope_set_device(pd->context);

    struct ibv_ah *ah = REAL(ibv_create_ah)(pd, attr);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(ibv_create_ah, attr->is_global ? gid_text(&attr->grh.dgid, text) : NULL,
           .error = error_unless(ah), .ah = ah ? ah->handle : 0, .port = attr->port_num,
           .dlid = attr->dlid, .sgid_index = attr->is_global ? attr->grh.sgid_index : 0,
           .pd = pd->handle);
    return ah;
}

EXPORTED int ibv_destroy_ah(struct ibv_ah *ah)
{
    ENTER_OR_FAIL(ibv_destroy_ah, ERRNO);
    begin_destroy(ah->context, ah, OBJ_AH, ah->handle);

    uint32_t handle = ah->handle;
    int result = REAL(ibv_destroy_ah)(ah);

    RECORD(ibv_destroy_ah, NULL, .error = error_of(result), .ah = handle);
    return result;
}
