#include "traces/names.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "traces/base/basics.h"

enum { MAX_ERRNO = 4095 }; /* the kernel's limit */

/* clang-format off */
#define N(name) [IBV_QPS_##name] = #name
static const char *const states[] = {N(RESET), N(INIT), N(RTR), N(RTS), N(SQD), N(SQE), N(ERR)};
#undef N

#define N(name) [IBV_QPT_##name] = #name
static const char *const qp_types[] = {N(RC), N(UC), N(UD), N(RAW_PACKET), N(XRC_SEND), N(XRC_RECV)};
#undef N

#define N(name) [IBV_WR_##name] = #name
static const char *const wr_opcodes[] = {
    N(RDMA_WRITE), N(RDMA_WRITE_WITH_IMM), N(SEND), N(SEND_WITH_IMM), N(RDMA_READ),
    N(ATOMIC_CMP_AND_SWP), N(ATOMIC_FETCH_AND_ADD), N(LOCAL_INV), N(BIND_MW), N(SEND_WITH_INV),
    N(TSO), N(ATOMIC_WRITE)};
#undef N

#define N(name) [IBV_WC_##name] = #name
static const char *const wc_opcodes[] = {
    N(SEND), N(RDMA_WRITE), N(RDMA_READ), N(COMP_SWAP), N(FETCH_ADD), N(BIND_MW), N(LOCAL_INV),
    N(TSO), N(ATOMIC_WRITE), N(RECV), N(RECV_RDMA_WITH_IMM), [UNKNOWN_OPCODE] = "UNDEFINED"};
static const char *const statuses[] = {
    N(SUCCESS), N(LOC_LEN_ERR), N(LOC_QP_OP_ERR), N(LOC_EEC_OP_ERR), N(LOC_PROT_ERR),
    N(WR_FLUSH_ERR), N(MW_BIND_ERR), N(BAD_RESP_ERR), N(LOC_ACCESS_ERR), N(REM_INV_REQ_ERR),
    N(REM_ACCESS_ERR), N(REM_OP_ERR), N(RETRY_EXC_ERR), N(RNR_RETRY_EXC_ERR), N(LOC_RDD_VIOL_ERR),
    N(REM_INV_RD_REQ_ERR), N(REM_ABORT_ERR), N(INV_EECN_ERR), N(INV_EEC_STATE_ERR), N(FATAL_ERR),
    N(RESP_TIMEOUT_ERR), N(GENERAL_ERR)};
#undef N

#define N(name) [IBV_EVENT_##name] = #name
static const char *const async_events[] = {
    N(CQ_ERR), N(QP_FATAL), N(QP_REQ_ERR), N(QP_ACCESS_ERR), N(COMM_EST), N(SQ_DRAINED),
    N(PATH_MIG), N(PATH_MIG_ERR), N(DEVICE_FATAL), N(PORT_ACTIVE), N(PORT_ERR), N(LID_CHANGE),
    N(PKEY_CHANGE), N(SM_CHANGE), N(SRQ_ERR), N(SRQ_LIMIT_REACHED), N(QP_LAST_WQE_REACHED),
    N(CLIENT_REREGISTER), N(GID_CHANGE), N(WQ_FATAL)};
#undef N

#define N(name) [RDMA_CM_EVENT_##name] = #name
static const char *const cm_events[] = {
    N(ADDR_RESOLVED), N(ADDR_ERROR), N(ROUTE_RESOLVED), N(ROUTE_ERROR), N(CONNECT_REQUEST),
    N(CONNECT_RESPONSE), N(CONNECT_ERROR), N(UNREACHABLE), N(REJECTED), N(ESTABLISHED),
    N(DISCONNECTED), N(DEVICE_REMOVAL), N(MULTICAST_JOIN), N(MULTICAST_ERROR), N(ADDR_CHANGE),
    N(TIMEWAIT_EXIT)};
#undef N

static const char *const links[] = {"roce", "ib", "iwarp"};
static const char *const reaches[] = {"no", "yes", "unknown"};
static const char *const hits[] = {"call", "data", "completion", "work", "path"};
static const char *const objects[] = {"PD", "MR", "MW", "AH", "CQ", "comp_channel", "SRQ", "QP",
                                     "event_channel", "cm_id", "cm_event"};
static const char *const waits[] = {"running", "polls", "spins", "futex", "descriptors", "other"};

_Static_assert(COUNT(links) == LINK_IWARP + 1, "a name for each enum link");
_Static_assert(COUNT(reaches) == REACH_UNKNOWN + 1, "a name for each enum reach");
_Static_assert(COUNT(hits) == HITS_PATH + 1, "a name for each enum hits");
_Static_assert(COUNT(objects) == OBJ_TYPES, "a name for each enum object_type");
_Static_assert(COUNT(waits) == WAITING_OTHERWISE + 1, "a name for each enum waiting");

#define TYPE(name, table) {name, table, COUNT(table)}
static const struct {
    const char *type;
    const char *const *names;
    size_t count;
} types[] = {
    TYPE("state", states), TYPE("qp_type", qp_types), TYPE("wr", wr_opcodes),
    TYPE("wc", wc_opcodes), TYPE("status", statuses), TYPE("async", async_events),
    TYPE("cm", cm_events), TYPE("link", links), TYPE("waiting", waits),
    TYPE("reach", reaches), TYPE("thing", objects), TYPE("hits", hits)};
/* clang-format on */

const char *value_name(const char *type, uint64_t value)
{
    if (strcmp(type, "errno") == 0)
        return value && value <= MAX_ERRNO ? strerrorname_np((int)value) : NULL;
    for (size_t i = 0; i < COUNT(types); i++)
        if (strcmp(type, types[i].type) == 0)
            return value < types[i].count ? types[i].names[value] : NULL;
    return NULL;
}

enum object_type async_object_type(uint64_t event_type)
{
    switch (event_type) {
    case IBV_EVENT_CQ_ERR:
        return OBJ_CQ;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        return OBJ_SRQ;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return OBJ_QP;
    default:
        return OBJ_TYPES;
    }
}
