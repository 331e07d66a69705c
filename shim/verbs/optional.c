/* The calls of features that only some devices have: device memory, domains, ECE and the like. */
#include <stdlib.h>

#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                     struct ibv_sge *sges, uint32_t count)
{
    ENTER_OR_FAIL(ibv_advise_mr, ERRNO);
    scope_set_device(pd->context);

    int result = provider_of(pd->context)->advise_mr(pd, advice, flags, sges, count);
    struct ibv_sge first = count && sges ? *sges : (struct ibv_sge){0};

    RECORD(ibv_advise_mr, NULL, .error = error_of(result), .pd = pd->handle, .advice = advice,
           .flags = flags, .addr = first.addr, .length = first.length, .lkey = first.lkey,
           .extra_sges = count - (count > 0));
    return result;
}

/* The side data of device memory is a copy of it, with the provider's own calls. */
static const struct ibv_dm *provider_dm(const struct ibv_dm *dm)
{
    return side_data_of(dm);
}

static uint64_t handle_of(const struct ibv_dm *dm)
{
    return dm && dm->comp_mask & IBV_DM_MASK_HANDLE ? dm->handle : 0;
}

static int memcpy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *host, size_t length)
{
    ENTER_OR_FAIL(ibv_memcpy_to_dm, ERRNO);
    scope_set_device(dm->context);

    int result = provider_dm(dm)->memcpy_to_dm(dm, offset, host, length);

    RECORD(ibv_memcpy_to_dm, NULL, .error = error_of(result), .dm = handle_of(dm), .offset = offset,
           .length = length);
    return result;
}

/* Programs poll device memory with this. */
static int memcpy_from_dm(void *host, struct ibv_dm *dm, uint64_t offset, size_t length)
{
    ENTER_OR_FAIL(ibv_memcpy_from_dm, ERRNO);
    scope_set_device(dm->context);

    int result = provider_dm(dm)->memcpy_from_dm(host, dm, offset, length);

    record_once(EVENT(ibv_memcpy_from_dm, NULL, .error = error_of(result), .dm = handle_of(dm),
                      .offset = offset, .length = length));
    return result;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
    ENTER_OR_FAIL(ibv_alloc_dm, NO_OBJECT);
    scope_set_device(context);

    struct ibv_dm *dm = provider_of(context)->alloc_dm(context, attr);

    RECORD(ibv_alloc_dm, NULL, .error = error_unless(dm), .dm = handle_of(dm),
           .length = attr->length);
    if (dm) {
        /* An older provider's structure ends before the handle. */
        memcpy(check_alloc(side_data_create(dm, sizeof(*dm))), dm,
               offsetof(struct ibv_dm, comp_mask));
        dm->memcpy_to_dm = memcpy_to_dm;
        dm->memcpy_from_dm = memcpy_from_dm;
    }
    return dm;
}

static int free_dm(struct ibv_dm *dm)
{
    ENTER_OR_FAIL(ibv_free_dm, ERRNO);
    scope_set_device(dm->context);

    uint64_t handle = handle_of(dm);
    int result = provider_of(dm->context)->free_dm(dm);

    if (!result)
        free(side_data_take(dm));
    RECORD(ibv_free_dm, NULL, .error = error_of(result), .dm = handle);
    return result;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
    ENTER_OR_FAIL(ibv_alloc_td, NO_OBJECT);
    scope_set_device(context);

    struct ibv_td *td = provider_of(context)->alloc_td(context, attr);

    RECORD(ibv_alloc_td, NULL, .error = error_unless(td));
    return td;
}

static int dealloc_td(struct ibv_td *td)
{
    ENTER_OR_FAIL(ibv_dealloc_td, ERRNO);
    scope_set_device(td->context);

    int result = provider_of(td->context)->dealloc_td(td);

    RECORD(ibv_dealloc_td, NULL, .error = error_of(result));
    return result;
}

/* A parent domain has the handle of its PD, and is marked so that its end is not the PD's. */
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
                                          struct ibv_parent_domain_init_attr *attr)
{
    ENTER_OR_FAIL(ibv_alloc_parent_domain, NO_OBJECT);
    scope_set_device(context);

    struct ibv_pd *domain = provider_of(context)->alloc_parent_domain(context, attr);

    RECORD(ibv_alloc_parent_domain, NULL, .error = error_unless(domain),
           .pd = attr->pd ? attr->pd->handle : 0, .has_td = attr->td != NULL,
           .has_allocator = (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) != 0);
    if (domain)
        check_alloc(side_data_create(domain, 1));
    return domain;
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
    ENTER_OR_FAIL(ibv_query_rt_values_ex, ERRNO);
    scope_set_device(context);

    int result = provider_of(context)->query_rt_values(context, values);

    record_once(EVENT(ibv_query_rt_values_ex, NULL, .error = error_of(result)));
    return result;
}

void wrap_optional_calls(struct verbs_context *context, struct provider_ops *provider)
{
    WRAP_ENTRY(context, provider, advise_mr, advise_mr);
    WRAP_ENTRY(context, provider, alloc_dm, alloc_dm);
    WRAP_ENTRY(context, provider, free_dm, free_dm);
    WRAP_ENTRY(context, provider, alloc_td, alloc_td);
    WRAP_ENTRY(context, provider, dealloc_td, dealloc_td);
    WRAP_ENTRY(context, provider, alloc_parent_domain, alloc_parent_domain);
    WRAP_ENTRY(context, provider, query_rt_values, query_rt_values);
}

/* librdmacm tries both calls on every QP, and expects many devices to refuse. That is left out. */
EXPORTED int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    __typeof__(&ibv_query_ece) query = backend.query_ece ?: REAL(ibv_query_ece);

    if (current.call)
        return query(qp, ece);
    ENTER_OR_FAIL(ibv_query_ece, ERRNO);
    scope_set_device(qp->context);

    int result = query(qp, ece);

    RECORD(ibv_query_ece, NULL, .error = error_of(result), .qpn = qp->qp_num,
           .vendor = result ? 0 : ece->vendor_id, .options = result ? 0 : ece->options);
    return result;
}

EXPORTED int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    __typeof__(&ibv_set_ece) set = backend.set_ece ?: REAL(ibv_set_ece);

    if (current.call)
        return set(qp, ece);
    ENTER_OR_FAIL(ibv_set_ece, ERRNO);
    scope_set_device(qp->context);

    int result = set(qp, ece);

    RECORD(ibv_set_ece, NULL, .error = error_of(result), .qpn = qp->qp_num,
           .vendor = ece->vendor_id, .options = ece->options);
    return result;
}

EXPORTED struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
    struct ibv_dm *dm = REAL(ibv_import_dm)(context, dm_handle);

    report_unmodelled(context->device, error_unless(dm), IMPORTED_OBJECTS);
    return dm;
}
