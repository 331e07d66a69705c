/* What the features share, and enhanced connection establishment (ECE); see ibv_set_ece(3). */
#include "shim/sim/features/features.h"

#include <assert.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

enum {
    MAX_REQUEST_BYTES = 64,
    ECE_VENDOR = 0x15b3,
    ECE_OPTIONS = 0x30000002, /* what a ConnectX offers for an RC QP; they change nothing here */
};

bool device_has(const struct ibv_context *context, enum feature feature)
{
    return device_file(context) && *features_in(device_file(context)) & feature;
}

int send_command(int device_fd, uint32_t number, const void *request, size_t bytes,
                 size_t response_bytes)
{
    struct {
        struct ib_uverbs_cmd_hdr header;
        uint8_t request[MAX_REQUEST_BYTES];
    } command = {
        {number, (uint16_t)((sizeof(command.header) + bytes) / 4), (uint16_t)(response_bytes / 4)}};

    assert(bytes <= sizeof(command.request));
    memcpy(command.request, request, bytes);
    return write(device_fd, &command, sizeof(command.header) + bytes) < 0 ? errno : 0;
}

int refuse_call(int error, const char *why)
{
    RECORD(refusal, why);
    return errno = error;
}

void features_open(struct ibv_context *context)
{
    struct verbs_context *extended = verbs_get_ctx(context);

    if (!extended)
        return;
    fill_memory_slots(extended);
    fill_domain_slots(extended);
    fill_cq_slots(extended);
    fill_unmodelled_slots(extended);
}

/* A QP has this from its first ibv_set_ece(). The next ibv_modify_qp() answers the request. */
struct qp_ece {
    uint32_t asked, accepted;
};

static const void *ece_key(const struct ibv_qp *qp)
{
    return BACKEND_KEY(struct ibv_qp, qp);
}

static uint32_t offered_options(const struct ibv_qp *qp)
{
    return qp->qp_type == IBV_QPT_RC ? ECE_OPTIONS : 0;
}

int features_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    if (!device_has(qp->context, FEATURE_ECE) || !ece->vendor_id)
        return errno = EOPNOTSUPP;
    if (ece->comp_mask || ece->vendor_id != ECE_VENDOR)
        return refuse_call(EINVAL, ece->comp_mask
                                       ? "comp_mask is not 0."
                                       : "vendor_id is not the one that ibv_query_ece gives.");

    struct qp_ece *state =
        side_data_of(ece_key(qp)) ?: check_alloc(side_data_create(ece_key(qp), sizeof(*state)));

    *state = (struct qp_ece){.asked = ece->options};
    return 0;
}

int features_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    const struct qp_ece *state = side_data_of(ece_key(qp));

    if (!device_has(qp->context, FEATURE_ECE))
        return EOPNOTSUPP;
    *ece = (struct ibv_ece){ECE_VENDOR, state ? state->accepted : offered_options(qp)};
    return 0;
}

void features_qp_modified(const struct ibv_qp *qp)
{
    struct qp_ece *state = side_data_of(ece_key(qp));

    if (state)
        state->accepted = state->asked & offered_options(qp);
}

void features_object_destroyed(const void *object, enum object_type type)
{
    if (type == OBJ_QP)
        free(side_data_take(ece_key(object)));
    domains_release_queue(object, type);
}
