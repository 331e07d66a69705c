/* The QP state machine, attribute masks and creation limits. */
#include "probe.h"

static const struct {
    int bit;
    const char *name;
} attributes[] = {
    {IBV_QP_ACCESS_FLAGS, "ACCESS_FLAGS"},
    {IBV_QP_PKEY_INDEX, "PKEY_INDEX"},
    {IBV_QP_PORT, "PORT"},
    {IBV_QP_QKEY, "QKEY"},
    {IBV_QP_AV, "AV"},
    {IBV_QP_PATH_MTU, "PATH_MTU"},
    {IBV_QP_TIMEOUT, "TIMEOUT"},
    {IBV_QP_RETRY_CNT, "RETRY_CNT"},
    {IBV_QP_RNR_RETRY, "RNR_RETRY"},
    {IBV_QP_RQ_PSN, "RQ_PSN"},
    {IBV_QP_MAX_QP_RD_ATOMIC, "MAX_QP_RD_ATOMIC"},
    {IBV_QP_MIN_RNR_TIMER, "MIN_RNR_TIMER"},
    {IBV_QP_SQ_PSN, "SQ_PSN"},
    {IBV_QP_MAX_DEST_RD_ATOMIC, "MAX_DEST_RD_ATOMIC"},
    {IBV_QP_DEST_QPN, "DEST_QPN"},
};

/* For each step towards RTS: leaves out each required attribute, and adds each of the others. */
static void try_masks(enum ibv_qp_type type)
{
    struct end e;

    create_end(&e, "a", defaults(type));
    for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
        for (size_t i = 0; i < COUNT(attributes); i++) {
            struct ibv_qp_attr attr;
            int mask = step_attr(&e, to, &attr);

            scope("to_%s.%s", state_name(to), mask & attributes[i].bit ? "without" : "plus");
            int rc = ibv_modify_qp(e.qp, &attr, mask ^ attributes[i].bit);

            show_rc(attributes[i].name, rc);
            if (rc == 0) {
                bring_to(&e, IBV_QPS_RESET);
                bring_to(&e, to - 1);
            }
        }
        bring_to(&e, to);
    }
}

/* Tries one step of a new RC QP, with one field of the usual attributes replaced. */
#define TRY_VALUE(to, field, value)                                       \
    do {                                                                  \
        struct end e;                                                     \
        struct ibv_qp_attr attr;                                          \
        create_end(&e, "a", defaults(IBV_QPT_RC));                        \
        bring_to(&e, (to)-1);                                             \
        int mask = step_attr(&e, to, &attr);                              \
        attr.field = (value);                                             \
        show_rc(#field "(" #value ")", ibv_modify_qp(e.qp, &attr, mask)); \
    } while (0)

static void try_create(const char *key, const struct end *e, struct ibv_qp_cap cap)
{
    struct ibv_qp_init_attr init = qp_init_attr(e);

    init.cap = cap;
    SHOW_CREATED(key, ibv_create_qp(dev.pd, &init));
}

static void qp_masks_rc(void)
{
    try_masks(IBV_QPT_RC);
}

static void qp_masks_ud(void)
{
    try_masks(IBV_QPT_UD);
}

static void qp_transitions(void)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
                                               IBV_QPS_RTS,   IBV_QPS_SQD,  IBV_QPS_ERR};

    for (size_t i = 0; i < COUNT(states); i++) {
        scope("from_%s", state_name(states[i]));
        for (size_t j = 0; j < COUNT(states); j++) {
            struct end e;
            struct ibv_qp_attr attr;

            create_end(&e, "a", defaults(IBV_QPT_RC));
            if (states[i] == IBV_QPS_ERR)
                bring_to(&e, IBV_QPS_INIT);
            bring_to(&e, states[i]);
            if (states[i] == IBV_QPS_SQD)
                pause_ms(LINGER_MS); /* to finish draining */
            int mask = step_attr(&e, states[j], &attr);

            /* Staying in a state, or going back from SQD, requires no attributes. */
            if (i == j || (states[i] == IBV_QPS_SQD && states[j] == IBV_QPS_RTS))
                mask = IBV_QP_STATE;
            show_rc(state_name(states[j]), ibv_modify_qp(e.qp, &attr, mask));
        }
    }
}

static void qp_bad_values(void)
{
    TRY_VALUE(IBV_QPS_INIT, port_num, 0);
    TRY_VALUE(IBV_QPS_INIT, port_num, 200);
    TRY_VALUE(IBV_QPS_INIT, pkey_index, 5000);
    TRY_VALUE(IBV_QPS_RTR, path_mtu, 0);
    TRY_VALUE(IBV_QPS_RTR, path_mtu, 6);
    TRY_VALUE(IBV_QPS_RTR, path_mtu, IBV_MTU_4096);
    TRY_VALUE(IBV_QPS_RTR, max_dest_rd_atomic, 255);
    TRY_VALUE(IBV_QPS_RTR, min_rnr_timer, 32);
    TRY_VALUE(IBV_QPS_RTR, rq_psn, 0x1000000);
    TRY_VALUE(IBV_QPS_RTS, max_rd_atomic, 255);
    TRY_VALUE(IBV_QPS_RTS, timeout, 32);
    TRY_VALUE(IBV_QPS_RTS, retry_cnt, 8);
    TRY_VALUE(IBV_QPS_RTS, rnr_retry, 8);
}

static void qp_query(void)
{
    struct end a, b;
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    int mask = IBV_QP_STATE | IBV_QP_CAP;

    create_pair(&a, &b, defaults(IBV_QPT_RC));
    show_state(&a);
    start_pair(&a, &b);
    show_state(&a);
    for (size_t i = 0; i < COUNT(attributes); i++)
        mask |= attributes[i].bit;
    show_rc("query", ibv_query_qp(a.qp, &attr, mask & ~IBV_QP_QKEY, &init));
    show("path_mtu", "%d", 128 << attr.path_mtu);
    show("access", "0x%x", attr.qp_access_flags);
    show("timeout", "%d", attr.timeout);
    show("retry_cnt", "%d", attr.retry_cnt);
    show("rnr_retry", "%d", attr.rnr_retry);
    show("min_rnr_timer", "%d", attr.min_rnr_timer);
    show("max_rd_atomic", "%d", attr.max_rd_atomic);
    show("max_dest_rd_atomic", "%d", attr.max_dest_rd_atomic);
    show_bool("psns_ok", attr.sq_psn == a.cfg.sq_psn && attr.rq_psn == a.cfg.rq_psn);
    show_bool("dest_qpn_ok", attr.dest_qp_num == b.qp->qp_num);
    show_same("dgid_ok", &attr.ah_attr.grh.dgid, &dev.gid, sizeof(dev.gid));
    show_bool("cqs_ok", init.send_cq == a.send_cq && init.recv_cq == a.recv_cq);
}

static void qp_create_limits(void)
{
    struct end e;
    uint32_t wrs = dev.attr.max_qp_wr, sges = dev.attr.max_sge;

    create_resources(&e, "a", dev.pd, defaults(IBV_QPT_RC));
    try_create("send_wr_over_max", &e, (struct ibv_qp_cap){wrs + 1, 1, 1, 1, 0});
    try_create("recv_wr_over_max", &e, (struct ibv_qp_cap){1, wrs + 1, 1, 1, 0});
    try_create("sge_at_max", &e, (struct ibv_qp_cap){1, 1, sges, sges, 0});
    try_create("send_sge_over_max", &e, (struct ibv_qp_cap){1, 1, sges + 1, 1, 0});
    try_create("recv_sge_over_max", &e, (struct ibv_qp_cap){1, 1, 1, sges + 1, 0});
    try_create("inline_512", &e, (struct ibv_qp_cap){1, 1, 1, 1, 512});
    try_create("inline_65536", &e, (struct ibv_qp_cap){1, 1, 1, 1, 65536});
    try_create("all_zero", &e, (struct ibv_qp_cap){0, 0, 0, 0, 0});
}

const struct probe_case qp_cases[] = {
    CASE(qp_masks_rc), CASE(qp_masks_ud),      CASE(qp_transitions), CASE(qp_bad_values),
    CASE(qp_query),    CASE(qp_create_limits), END_OF_CASES,
};
