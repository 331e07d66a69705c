/* Protection domains, regions, windows and address handles. */
#include "shim/verbs/verbs.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENTER_OR(ibv_alloc_pd, NO_OBJECT);
    on(context);

    struct ibv_pd *pd = REAL(ibv_alloc_pd)(context);

    RECORD(ibv_alloc_pd, NULL, error_unless(pd), pd ? pd->handle : 0);
    return pd;
}

EXPORTED int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENTER_OR(ibv_dealloc_pd, ERRNO);
    on_dying(pd->context, pd, THING_PD, pd->handle);

    uint32_t handle = pd->handle;
    int result = REAL(ibv_dealloc_pd)(pd);

    RECORD(ibv_dealloc_pd, NULL, error_of(result), handle);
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
    RECORD(ibv_reg_mr, NULL, error_unless(mr), pd->handle, (uintptr_t)addr, length, access,
           mr ? mr->lkey : 0, mr ? mr->rkey : 0, iova);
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
    on_dying(mr->context, mr, THING_MR, mr->lkey);
    buffers_release((uintptr_t)mr->addr, mr->length);

    uint32_t lkey = mr->lkey;
    int result = REAL(ibv_dereg_mr)(mr);

    RECORD(ibv_dereg_mr, NULL, error_of(result), lkey);
    return result;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    ENTER_OR(ibv_alloc_mw, NO_OBJECT);
    on(pd->context);

    struct ibv_mw *window = device_of(pd->context)->ops.alloc_mw(pd, type);

    RECORD(ibv_alloc_mw, NULL, error_unless(window), pd->handle, type, window ? window->rkey : 0);
    return window;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
    ENTER_OR(ibv_bind_mw, ERRNO);
    on(qp->context);

    int result = device_of(qp->context)->ops.bind_mw(qp, window, bind);

    RECORD(ibv_bind_mw, NULL, error_of(result), qp->qp_num, bind->wr_id, window->rkey,
           bind->bind_info.addr, bind->bind_info.length, bind->bind_info.mw_access_flags,
           bind->send_flags, bind->bind_info.mr ? bind->bind_info.mr->lkey : 0);
    return result;
}

static int dealloc_mw(struct ibv_mw *window)
{
    ENTER_OR(ibv_dealloc_mw, ERRNO);
    on_dying(window->context, window, THING_MW, window->rkey >> 8);

    uint32_t rkey = window->rkey;
    int result = device_of(window->context)->ops.dealloc_mw(window);

    RECORD(ibv_dealloc_mw, NULL, error_of(result), rkey);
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
           error_unless(ah), ah ? ah->handle : 0, attr->port_num, attr->dlid,
           attr->is_global ? attr->grh.sgid_index : 0, pd->handle);
    return ah;
}

EXPORTED int ibv_destroy_ah(struct ibv_ah *ah)
{
    ENTER_OR(ibv_destroy_ah, ERRNO);
    on_dying(ah->context, ah, THING_AH, ah->handle);

    uint32_t handle = ah->handle;
    int result = REAL(ibv_destroy_ah)(ah);

    RECORD(ibv_destroy_ah, NULL, error_of(result), handle);
    return result;
}
