/* Protection domains, regions, windows and address handles. */
#include "shim/verbs/verbs.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENTER_OR(ibv_alloc_pd, NO_OBJECT);
    on(context);

    struct ibv_pd *pd = REAL(ibv_alloc_pd)(context);

    RECORD(ibv_alloc_pd, NULL, .error = error_unless(pd), .pd = pd ? pd->handle : 0);
    return pd;
}

EXPORTED int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENTER_OR(ibv_dealloc_pd, ERRNO);
    on_dying(pd->context, pd, OBJ_PD, pd->handle);

    uint32_t handle = pd->handle;
    int result = REAL(ibv_dealloc_pd)(pd);

    RECORD(ibv_dealloc_pd, NULL, .error = error_of(result), .pd = handle);
    return result;
}

/* The two older forms only call the third, which would record them twice. */
static struct ibv_mr *register_memory(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                      unsigned access)
{
    current.access = access;

    struct ibv_mr *mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);

    on(pd->context);
    if (!mr)
        record_memlock();
    RECORD(ibv_reg_mr, NULL, .error = error_unless(mr), .pd = pd->handle, .addr = (uintptr_t)addr,
           .length = length, .access = access, .lkey = mr ? mr->lkey : 0, .rkey = mr ? mr->rkey : 0,
           .iova = iova);
    return mr;
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    ENTER_OR(ibv_reg_mr, NO_OBJECT);
    return register_memory(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                        int access)
{
    ENTER_OR(ibv_reg_mr, NO_OBJECT);
    return register_memory(pd, addr, length, iova, (unsigned)access);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
                                         uint64_t iova, unsigned int access)
{
    ENTER_OR(ibv_reg_mr, NO_OBJECT);
    return register_memory(pd, addr, length, iova, access);
}

EXPORTED int ibv_dereg_mr(struct ibv_mr *mr)
{
    ENTER_OR(ibv_dereg_mr, ERRNO);
    on_dying(mr->context, mr, OBJ_MR, mr->lkey);
    buffers_release((uintptr_t)mr->addr, mr->length);

    uint32_t lkey = mr->lkey;
    int result = REAL(ibv_dereg_mr)(mr);

    RECORD(ibv_dereg_mr, NULL, .error = error_of(result), .lkey = lkey);
    return result;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    ENTER_OR(ibv_alloc_mw, NO_OBJECT);
    on(pd->context);

    struct ibv_mw *window = device_of(pd->context)->ops.alloc_mw(pd, type);

    RECORD(ibv_alloc_mw, NULL, .error = error_unless(window), .pd = pd->handle, .type = type,
           .rkey = window ? window->rkey : 0);
    return window;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
    ENTER_OR(ibv_bind_mw, ERRNO);
    on(qp->context);

    int result = device_of(qp->context)->ops.bind_mw(qp, window, bind);

    RECORD(ibv_bind_mw, NULL, .error = error_of(result), .qpn = qp->qp_num, .wr_id = bind->wr_id,
           .rkey = window->rkey, .addr = bind->bind_info.addr, .length = bind->bind_info.length,
           .access = bind->bind_info.mw_access_flags, .flags = bind->send_flags,
           .lkey = bind->bind_info.mr ? bind->bind_info.mr->lkey : 0);
    return result;
}

static int dealloc_mw(struct ibv_mw *window)
{
    ENTER_OR(ibv_dealloc_mw, ERRNO);
    on_dying(window->context, window, OBJ_MW, window->rkey >> 8);

    uint32_t rkey = window->rkey;
    int result = device_of(window->context)->ops.dealloc_mw(window);

    RECORD(ibv_dealloc_mw, NULL, .error = error_of(result), .rkey = rkey);
    return result;
}

void wrap_memory(struct ibv_context *context)
{
    if (!context->ops.alloc_mw)
        return;
    context->ops.alloc_mw = alloc_mw;
    context->ops.bind_mw = bind_mw;
    context->ops.dealloc_mw = dealloc_mw;
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    ENTER_OR(ibv_create_ah, NO_OBJECT);
    on(pd->context);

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
    ENTER_OR(ibv_destroy_ah, ERRNO);
    on_dying(ah->context, ah, OBJ_AH, ah->handle);

    uint32_t handle = ah->handle;
    int result = REAL(ibv_destroy_ah)(ah);

    RECORD(ibv_destroy_ah, NULL, .error = error_of(result), .ah = handle);
    return result;
}
