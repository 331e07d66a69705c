/*
 * Stale connections (IBTA 12.9.8.3). A QP has one connection at a time. So a REQ or a REP that
 * names the QP of a live connection shows that its peer has forgotten that one. Linux rejects the
 * new connection, and also disconnects the old.
 */
#include "sim/fabric/cm.h"
#include "sim/fabric/transport.h"

/* Linux forgets the peer's QP when the time wait begins. */
static bool knows_peer_qp(const struct cm_id *id)
{
    return id->state > CM_REQ_SENT && id->state < CM_TIME_WAIT && id->service != IBV_QPT_UD;
}

bool cm_end_stale_connection(struct node *node, const struct nic *peer, uint32_t qpn)
{
    struct cm_id *id;

    TAILQ_FOREACH (id, &node->cm_ids, link) {
        if (id->peer_nic != peer || (id->peer_qpn ^ qpn) & QPN_MASK || !knows_peer_qp(id) ||
            cm_is_iwarp(id))
            continue;
        if (id->state == CM_ESTABLISHED)
            cm_disconnect(id);
        return true;
    }
    return false;
}
