#include "traces/transitions.h"

/* Any other QP type is treated as UD. */
enum { RC, UC, UD, SERVICES };

struct transition {
    bool valid;
    unsigned required[SERVICES], optional[SERVICES];
};

#define ALL(mask)        \
    {                    \
        mask, mask, mask \
    }
#define PORT_AND_PKEY (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RETRIES (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define PATHS (IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE)
#define INIT_MASKS                                                                \
    {                                                                             \
        PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS, PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS, \
            PORT_AND_PKEY | IBV_QP_QKEY                                           \
    }
#define RTS_OPTIONS                                                                \
    {                                                                              \
        IBV_QP_CUR_STATE | PATHS | IBV_QP_MIN_RNR_TIMER, IBV_QP_CUR_STATE | PATHS, \
            IBV_QP_CUR_STATE | IBV_QP_QKEY                                         \
    }

/* clang-format off */
/* By current and next state. Any state may go to RESET, and any but RESET to ERR. */
static const struct transition transitions[IBV_QPS_ERR + 1][IBV_QPS_ERR + 1] = {
    [IBV_QPS_RESET][IBV_QPS_INIT] = {true, .required = INIT_MASKS},
    [IBV_QPS_INIT][IBV_QPS_INIT] = {true, .optional = INIT_MASKS},
    [IBV_QPS_INIT][IBV_QPS_RTR] = {true,
        .required = {PEER | RESPONDER, PEER, 0},
        .optional = {IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
                     IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
                     IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
    [IBV_QPS_RTR][IBV_QPS_RTS] = {true,
        .required = {IBV_QP_SQ_PSN | RETRIES, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN},
        .optional = RTS_OPTIONS},
    [IBV_QPS_RTS][IBV_QPS_RTS] = {true, .optional = RTS_OPTIONS},
    [IBV_QPS_RTS][IBV_QPS_SQD] = {true, .optional = ALL(IBV_QP_EN_SQD_ASYNC_NOTIFY)},
    [IBV_QPS_SQD][IBV_QPS_RTS] = {true, .optional = RTS_OPTIONS},
    [IBV_QPS_SQD][IBV_QPS_SQD] = {true,
        .optional = {PORT_AND_PKEY | IBV_QP_AV | RETRIES | RESPONDER | PATHS,
                     IBV_QP_AV | IBV_QP_PKEY_INDEX | PATHS, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
    [IBV_QPS_SQE][IBV_QPS_RTS] = {true,
        .optional = {0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
};

/* clang-format on */

bool transition_masks(uint64_t type, uint64_t from, uint64_t to, struct qp_attr_masks *masks)
{
    if (from > IBV_QPS_ERR || to > IBV_QPS_ERR)
        return false;

    const struct transition *transition = &transitions[from][to];
    int service = type == IBV_QPT_RC ? RC : type == IBV_QPT_UC ? UC : UD;

    masks->required = transition->required[service];
    masks->allowed = IBV_QP_STATE | masks->required | transition->optional[service];
    return transition->valid || to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
}
