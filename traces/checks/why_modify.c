/* Why ibv_modify_qp failed. See why.h. */
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"
#include "traces/transitions.h"

/* The local ACK timeout has five bits. */
enum { MAX_ACK_TIMEOUT = 31 };

/* The names are in the order of the bits of enum ibv_qp_attr_mask. NULL: no bit is set. */
static char *mask_text(uint64_t mask)
{
    static const char *const names[] = {"STATE",
                                        "CUR_STATE",
                                        "EN_SQD_ASYNC_NOTIFY",
                                        "ACCESS_FLAGS",
                                        "PKEY_INDEX",
                                        "PORT",
                                        "QKEY",
                                        "AV",
                                        "PATH_MTU",
                                        "TIMEOUT",
                                        "RETRY_CNT",
                                        "RNR_RETRY",
                                        "RQ_PSN",
                                        "MAX_QP_RD_ATOMIC",
                                        "ALT_PATH",
                                        "MIN_RNR_TIMER",
                                        "SQ_PSN",
                                        "MAX_DEST_RD_ATOMIC",
                                        "PATH_MIG_STATE",
                                        "CAP",
                                        "DEST_QPN"};
    char *text = NULL;

    for (size_t bit = 0; bit < 32; bit++) {
        const char *joint = text ? " | " : "";

        if (mask >> bit & 1 && bit < COUNT(names))
            str_appendf(&text, "%sIBV_QP_%s", joint, names[bit]);
        else if (mask >> bit & 1)
            str_appendf(&text, "%s1 << %zu", joint, bit);
    }
    return text;
}

static void name_bits(struct finding *finding, enum check kind, const char *step, const char *verb,
                      uint64_t bits)
{
    char *text = mask_text(bits);

    if (text) {
        finding_set_kind(finding, kind);
        finding_explain(finding, "For %s, attr_mask %s %s.", step, verb, text);
    }
    free(text);
}

static bool why_mask(struct finding *finding, const struct model_qp *qp,
                     const struct ibv_modify_qp_fields *given)
{
    uint64_t next = given->mask & IBV_QP_STATE ? given->state : qp->attr.state;
    const char *step =
        phrase("%s to %s on %s, of type %s", name_of("state", qp->attr.state),
               name_of("state", next), qp_text(qp), name_of("qp_type", qp->caps.type));
    struct qp_attr_masks masks;

    if (!transition_masks(qp->caps.type, qp->attr.state, next, &masks)) {
        finding_set_kind(finding, CHECK_BAD_TRANSITION);
        finding_explain(finding, "There is no step from %s.", step);
        return true;
    }
    name_bits(finding, CHECK_FORBIDDEN_ATTRIBUTE, step, "may not have",
              given->mask & ~(uint64_t)masks.allowed);
    name_bits(finding, CHECK_MISSING_ATTRIBUTE, step, "lacks", masks.required & ~given->mask);
    if (finding->why && !(given->mask & IBV_QP_STATE)) {
        finding_set_kind(finding, CHECK_MISSING_ATTRIBUTE);
        finding_explain(finding, "Without IBV_QP_STATE in attr_mask, qp_state is not read.");
    }
    return finding->why;
}

static bool why_responder_budget(struct checks *checks, struct finding *finding,
                                 const struct model_qp *qp, uint64_t wanted)
{
    EACH_OBJECT (checks, qp, other, OBJ_QP)
        if (other != qp && other->base.device == qp->base.device && other->to_rtr.event)
            wanted += other->attr.max_dest_rd_atomic;
    return over_limit(checks, finding, "The sum of max_dest_rd_atomic over the device's QPs",
                      wanted, "max_res_rd_atom", qp->base.device->attr.max_res_rd_atom);
}

static bool why_values(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                       const struct ibv_modify_qp_fields *given)
{
    const struct model_device *device = qp->base.device;
    uint64_t port = given->mask & IBV_QP_PORT ? given->port : qp->attr.port;

    if (device && (over_limit(checks, finding, "max_rd_atomic", given->max_rd_atomic,
                              "max_qp_rd_atom", device->attr.max_rd_atom) ||
                   over_limit(checks, finding, "max_dest_rd_atomic", given->max_dest_rd_atomic,
                              "max_qp_rd_atom", device->attr.max_rd_atom) ||
                   (given->max_dest_rd_atomic &&
                    why_responder_budget(checks, finding, qp, given->max_dest_rd_atomic))))
        return true;
    if (given->mask & IBV_QP_PORT && why_port(finding, "port_num", qp->base.device, given->port))
        return true;
    /* The event has a valid MTU in bytes, and an invalid one as its negated enum value. */
    if (given->mask & IBV_QP_PATH_MTU && (int64_t)given->mtu <= 0)
        finding_explain(finding,
                        "path_mtu is %" PRIu64
                        ", and must be one of IBV_MTU_256 (1) to IBV_MTU_4096 (5).",
                        -given->mtu);
    else if (given->mask & IBV_QP_AV && given->ah_port != port)
        finding_explain(finding,
                        "ah_attr.port_num is %" PRIu64 ", and the QP is on port %" PRIu64 ".",
                        given->ah_port, port);
    else if (given->mask & IBV_QP_CUR_STATE && given->cur_state != qp->attr.state)
        finding_explain(finding, "cur_qp_state is %s, and the QP is in %s.",
                        name_of("state", given->cur_state), name_of("state", qp->attr.state));
    else if (given->timeout > MAX_ACK_TIMEOUT)
        finding_explain(finding, "timeout is %" PRIu64 ", and is an exponent of at most 31.",
                        given->timeout);
    else if (given->pkey_index && model_device_port(qp->base.device, port) &&
             (given->pkey_index >= MAX_PKEYS ||
              !model_device_port(qp->base.device, port)->pkeys[given->pkey_index]))
        finding_explain(finding,
                        "pkey_index is %" PRIu64 ", and the partition table has no such entry.",
                        given->pkey_index);
    else
        return false;
    finding_set_kind(finding, CHECK_BAD_VALUE);
    return true;
}

bool why_modify(struct checks *checks, struct finding *finding)
{
    const struct ibv_modify_qp_fields *given = AS(ibv_modify_qp, checks->event);
    const struct model_qp *qp = model_find(checks, OBJ_QP, given->qpn);
    struct model_address address =
        call_address(checks, given->ah_port, given->sgid_index, given->dlid);

    if (!qp)
        return false;
    if (given->mask & IBV_QP_STATE)
        str_appendf(&finding->what, " on the way to %s", name_of("state", given->state));
    if (qp->base.device && qp->base.device->attr.link == LINK_IWARP &&
        given->state == IBV_QPS_RTS) {
        finding_set_kind(finding, CHECK_IWARP_MANUAL_CONNECT);
        finding_explain(
            finding,
            "%s is an iWARP device. Its QPs run over a TCP connection, which only rdma_cm can "
            "give them, so %s cannot be moved to RTS by hand.",
            qp->base.device->name, qp_text(qp));
        return true;
    }
    return (given->error == EINVAL &&
            (why_mask(finding, qp, given) || why_values(checks, finding, qp, given))) ||
           (given->mask & IBV_QP_AV && why_address(checks, finding, qp->base.device, &address));
}
