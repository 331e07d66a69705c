/*
 * What real cards do and the simulator does not. A program that asks for it gets an `unsupported`
 * finding, since it then takes a path that it would not take on the card. A device whose original
 * lacks the same things refuses them in silence.
 */
#include "sim/rdma/features.h"

enum { MAX_WHAT_BYTES = 128 };

static const char *in_create_qp(const struct uverbs_command *command)
{
    const struct ib_uverbs_ex_create_qp *given =
        (const void *)((const uint64_t *)command->request + !command->extended);

    if (given->qp_type == IBV_QPT_XRC_SEND || given->qp_type == IBV_QPT_XRC_RECV)
        return "XRC";
    if (given->qp_type == IBV_QPT_RAW_PACKET)
        return "raw packet QPs";
    return given->qp_type == IBV_QPT_DRIVER ? "a vendor's own types of QP" : NULL;
}

/* These are stored, and reported by ibv_query_qp, but have no effect. */
static const char *in_modify_qp(const struct ib_uverbs_modify_qp *given)
{
    if (given->attr_mask & IBV_QP_ALT_PATH)
        return "migration to an alternate path";
    return given->attr_mask & IBV_QP_AV && given->dest.static_rate ? "ah_attr.static_rate" : NULL;
}

static const char *in_command(const struct uverbs_command *command, uint32_t number, long error)
{
    switch (number) {
    case IB_USER_VERBS_CMD_CREATE_QP:
        return in_create_qp(command);
    case IB_USER_VERBS_CMD_MODIFY_QP:
        if (((const struct ib_uverbs_modify_qp *)command->request)->attr_mask & IBV_QP_RATE_LIMIT)
            return "the rate limits of QPs";
        return error ? NULL : in_modify_qp(command->request);
    case IB_USER_VERBS_CMD_CREATE_AH:
        return !error && ((const struct ib_uverbs_create_ah *)command->request)->attr.static_rate
                   ? "ah_attr.static_rate"
                   : NULL;
    default:
        return NULL;
    }
}

void note_unmodelled(const struct uverbs_command *command, uint32_t number, long error)
{
    const char *what = has_feature(command, FEATURE_UNMODELLED) && error != CALL_WAITS
                           ? in_command(command, number, error)
                           : NULL;

    if (what)
        unsupported(command->thread, (int)-error, "%s", what);
}

/* The preload reports those calls that never reach the kernel. */
long uverbs_unmodelled(struct uverbs_command *command)
{
    const struct unmodelled_command *request = command->request;
    char what[MAX_WHAT_BYTES];
    int error = peek_string(command->thread->process, request->what, what, sizeof(what));

    if (!error && has_feature(command, FEATURE_UNMODELLED))
        unsupported(command->thread, (uint8_t)request->error, "%s", what);
    return error;
}
