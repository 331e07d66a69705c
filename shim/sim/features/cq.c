/* The device's clock, and extended CQs with timestamps or a parent domain; see ibv_create_cq_ex(3).
 */
#include "shim/sim/features/features.h"
#include "shim/sim/process/process.h"
#include "shim/verbs/wrappers.h"

#define TIMESTAMP_FIELDS \
    (IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

static __typeof__(((struct verbs_context *)0)->create_cq_ex) provider_create_cq_ex;
static bool has_timestamp_cqs;

/* The clock has run since the host booted. */
static uint64_t ticks_at(uint64_t time_ns)
{
    return (uint64_t)((unsigned __int128)(UPTIME_BASE_NS + time_ns) * DEVICE_CLOCK_KHZ /
                      MILLISECOND);
}

void timestamps_note(const struct ibv_cq *cq, const struct cq_entry *cqe)
{
    struct wc_extras *extras = has_timestamp_cqs ? extended_cq_extras(cq) : NULL;

    if (!extras)
        return;
    extras->completion_ts = ticks_at(cqe->time_ns);
    extras->completion_wallclock_ns = REALTIME_BASE_NS + cqe->time_ns;
}

/* The count of ticks goes into tv_nsec, however large it is. */
static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
    if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
        return refuse_call(EINVAL, "comp_mask has an unknown bit.");
    idle_poll(IDLE_READ_CLOCK, WEIGHT_DIRECT);
    if (values->comp_mask)
        values->raw_clock = (struct timespec){.tv_nsec = (long)ticks_at(shared->now_ns)};
    return 0;
}

/* It only marks the field as readable. The wrappers put their own reader in its place. */
static uint64_t read_nothing(struct ibv_cq_ex *cq)
{
    return 0;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    const uint64_t unmodelled =
        IBV_WC_EX_WITH_CVLAN | IBV_WC_EX_WITH_FLOW_TAG | IBV_WC_EX_WITH_TM_INFO;
    uint64_t stamps =
        device_has(context, FEATURE_TIMESTAMPS) ? attr->wc_flags & TIMESTAMP_FIELDS : 0;
    uint32_t in_domain =
        device_has(context, FEATURE_DOMAINS) ? attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD : 0;
    struct ibv_cq_init_attr_ex rest = cq_attr_copy(attr);

    if (in_domain && !is_parent_domain(attr->parent_domain)) {
        refuse_call(EINVAL, "parent_domain does not come from ibv_alloc_parent_domain.");
        return NULL;
    }
    if (attr->wc_flags & unmodelled)
        features_unmodelled(context->device, EOPNOTSUPP, "VLANs, flow tags or tags in completions");
    rest.wc_flags &= ~stamps;
    rest.comp_mask &= ~in_domain;

    struct ibv_cq_ex *cq = provider_create_cq_ex(context, &rest);

    if (!cq)
        return NULL;
    if (in_domain && features_queue_created(cq, OBJ_CQ, attr->parent_domain, attr->cqe)) {
        REAL(ibv_destroy_cq)(ibv_cq_ex_to_cq(cq));
        errno = ENOMEM;
        return NULL;
    }
    has_timestamp_cqs |= stamps != 0;
    if (stamps & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)
        cq->read_completion_ts = read_nothing;
    if (stamps & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
        cq->read_completion_wallclock_ns = read_nothing;
    return cq;
}

void fill_cq_slots(struct verbs_context *context)
{
    provider_create_cq_ex = context->create_cq_ex;
    FILL_SLOT(context, create_cq_ex, create_cq_ex);
    if (device_has(&context->context, FEATURE_TIMESTAMPS))
        FILL_SLOT(context, query_rt_values, query_rt_values);
}
