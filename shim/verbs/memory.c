/* Protection domains, memory windows and address handles. */
#include <stdlib.h>

#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENTER_OR_FAIL(ibv_alloc_pd, NO_OBJECT);
    adopt_device(context);
    scope_set_device(context);

    struct ibv_pd *pd = REAL(ibv_alloc_pd)(context);

    RECORD(ibv_alloc_pd, NULL, .error = error_unless(pd), .pd = pd ? pd->handle : 0);
    return pd;
}

EXPORTED struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
    ENTER_OR_FAIL(ibv_import_pd, NO_OBJECT);
    scope_set_device(context);

    struct ibv_pd *pd = REAL(ibv_import_pd)(context, pd_handle);

    report_unmodelled(context->device, error_unless(pd), IMPORTED_OBJECTS);
    RECORD(ibv_import_pd, NULL, .error = error_unless(pd), .pd = pd_handle);
    return pd;
}

EXPORTED void ibv_unimport_pd(struct ibv_pd *pd)
{
    ENTER(ibv_unimport_pd);
    scope_set_device(pd->context);
    RECORD(ibv_unimport_pd, NULL, .pd = pd->handle);
    REAL(ibv_unimport_pd)(pd);
}

EXPORTED int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENTER_OR_FAIL(ibv_dealloc_pd, ERRNO);
    begin_destroy(pd->context, pd, OBJ_PD, pd->handle);

    bool is_parent_domain = side_data_of(pd);
    uint32_t handle = pd->handle;
    int result = (backend.dealloc_pd ?: REAL(ibv_dealloc_pd))(pd);

    if (is_parent_domain && !result)
        free(side_data_take(pd));
    else
        RECORD(ibv_dealloc_pd, NULL, .error = error_of(result), .pd = handle);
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
