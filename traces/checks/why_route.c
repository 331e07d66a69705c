/* Why the network does not join two ports: one is not active, or they are in different subnets. */
#include <arpa/inet.h>

#include "traces/checks/phrases.h"
#include "traces/checks/why_network.h"
#include "traces/network.h"

#define port_text(port) format_port(TEXT_BUFFER, port) /* "host1's roce0 port 1" */

/* Goes through the ports of one host, or with NULL of all. It starts from a NULL port. */
static const struct model_port *next_port(struct checks *checks, const struct model_host *host,
                                          const struct model_port *port)
{
    const struct model_device *device = port ? port->device : TAILQ_FIRST(&checks->devices);

    for (size_t i = port ? (size_t)(port - device->ports) + 1 : 0; device;
         device = TAILQ_NEXT(device, link), i = 0)
        for (; (!host || device->host == host) && i < MAX_PORTS; i++)
            if (device->ports[i].attr.port)
                return &device->ports[i];
    return NULL;
}

static const char *format_port(char *text, const struct model_port *port)
{
    return format_text(text, "host%u's %s port %" PRIu64, port->device->host->number,
                       port->device->name, port->attr.port);
}

static const char *bare(const char *gid)
{
    return gid + (gid_is_ipv4(gid) ? strlen("::ffff:") : 0);
}

static bool is_on_link(const struct model_gid *own, const char *other)
{
    struct in6_addr a, b;

    return own->prefix && own->prefix <= 128 && inet_pton(AF_INET6, own->text, &a) == 1 &&
           inet_pton(AF_INET6, other, &b) == 1 && in_one_subnet(&a, (unsigned)own->prefix, &b);
}

static const struct model_gid *gid_on_link(const struct model_port *port, const char *other)
{
    for (size_t i = port->gid_count; i--;)
        if (is_on_link(&port->gids[i], other))
            return &port->gids[i];
    return NULL;
}

static bool why_inactive(struct checks *checks, struct finding *finding,
                         const struct model_port *port)
{
    static const char *const states[] = {
        [IBV_PORT_DOWN] = "DOWN", [IBV_PORT_INIT] = "INIT", [IBV_PORT_ARMED] = "ARMED"};
    uint64_t state = port ? port->attr.held_state : 0;

    if (!state || state >= COUNT(states))
        return false;
    finding_set_kind(finding, CHECK_PORT_NOT_ACTIVE);
    finding_explain(finding, "%s is in the state IBV_PORT_%s, so it carries nothing.",
                    port_text(port), states[state]);
    for (const struct model_port *other = NULL;
         (other = next_port(checks, port->device->host, other));) {
        if (!other->attr.held_state) {
            finding_explain(finding, "%s is active.", port_text(other));
            break;
        }
    }
    return true;
}

static void explain_subnets(struct finding *finding, const struct model_port *from,
                            const struct model_port *to, const struct model_address *address)
{
    const struct model_gid *own = gid_at(from, address->sgid_index);

    if (own && own->prefix)
        finding_explain(finding, "%s (%s/%" PRIu64 ") and %s (%s) are in different subnets.",
                        port_text(from), bare(own->text), own->prefix, port_text(to),
                        bare(address->dgid));
    else
        finding_explain(finding, "%s and %s are in different subnets.", port_text(from),
                        port_text(to));
}

static void explain_no_router(struct checks *checks, struct finding *finding,
                              const struct model_host *host, const char *destination)
{
    finding_set_kind(finding, CHECK_NO_ROUTE);
    finding_explain(finding, "No router joins the subnets, so each rail reaches only itself.");
    for (const struct model_port *port = NULL; (port = next_port(checks, host, port));) {
        const struct model_gid *gid = gid_on_link(port, destination);

        if (gid && !port->attr.held_state) {
            finding_explain(finding, "%s is on the peer's rail, with GID index %" PRIu64 " (%s).",
                            port_text(port), gid->index, bare(gid->text));
            break;
        }
    }
}

bool why_no_neighbour(struct checks *checks, struct finding *finding, struct model_device *device,
                      const struct model_address *address)
{
    const struct model_port *from = model_device_port(device, address->port),
                            *to = port_addressed(checks, device, address, NULL);
    const struct model_gid *own = gid_at(from, address->sgid_index);

    if (why_inactive(checks, finding, from) || why_inactive(checks, finding, to))
        return true;
    /* A link-local address does not show its rail, but only a fault could also hide the peer. */
    if (!own || !to || !(from->attr.unrouted || to->attr.unrouted) ||
        (own->prefix ? is_on_link(own, address->dgid) : checks->path_fault_host != NULL))
        return false;
    explain_subnets(finding, from, to, address);
    explain_no_router(checks, finding, device->host, address->dgid);
    return true;
}

/* "10.0.0.1:7471" and "[fd00::1]:7471", as the text of a GID. */
static const char *format_as_gid(char *text, const char *endpoint)
{
    return *endpoint == '['
               ? format_text(text, "%.*s", (int)strcspn(endpoint + 1, "]"), endpoint + 1)
               : format_text(text, "::ffff:%.*s", (int)strcspn(endpoint, ":"), endpoint);
}

bool why_not_resolved(struct checks *checks, struct finding *finding, const char *endpoint)
{
    const char *gid = format_as_gid(TEXT_BUFFER, endpoint);
    const struct model_port *to = NULL, *inactive = NULL;
    bool unrouted = false, has_active = false;

    for (const struct model_port *port = NULL; (port = next_port(checks, NULL, port));)
        if (model_find_gid(port, gid, 1) || model_find_gid(port, gid, 2))
            to = port;
    for (const struct model_port *port = NULL; (port = next_port(checks, checks->host, port));) {
        unrouted |= port->attr.unrouted != 0;
        has_active |= !port->attr.held_state;
        if (port->attr.held_state && (!inactive || gid_on_link(port, gid)))
            inactive = port;
    }
    if (why_inactive(checks, finding, to) ||
        (inactive && (!has_active || (to && gid_on_link(inactive, gid))) &&
         why_inactive(checks, finding, inactive)))
        return true;
    if (!to || !(unrouted || to->attr.unrouted) || checks->path_fault_host)
        return false;
    finding_explain(finding, "%s is at %s, and the id's own address is in another subnet.",
                    bare(gid), port_text(to));
    explain_no_router(checks, finding, checks->host, gid);
    return true;
}

bool why_not_carried(struct checks *checks, struct finding *finding, const struct model_qp *qp,
                     const struct model_address *address, const char *loss)
{
    const struct model_port *from = model_qp_port(qp),
                            *to = port_addressed(checks, qp->base.device, address, NULL);

    if (!loss || (qp->caps.type == IBV_QPT_RC && qp->has_succeeded))
        return false;
    if (why_inactive(checks, finding, from) || why_inactive(checks, finding, to))
        return true;
    if (qp->caps.type != IBV_QPT_RC && strcmp(loss, LOST_TO_CONGESTION) == 0) {
        explain_congestion_loss(checks, finding, qp);
        return true;
    }
    if (strcmp(loss, LOST_WITHOUT_ROUTE) != 0 && strcmp(loss, LOST_AS_ROCE_V1) != 0 &&
        strcmp(loss, LOST_TO_HOP_LIMIT) != 0)
        return false;
    if (from && to)
        explain_subnets(finding, from, to, address);
    if (strcmp(loss, LOST_WITHOUT_ROUTE) == 0) {
        explain_no_router(checks, finding, qp->base.process->host, address->dgid);
    } else if (strcmp(loss, LOST_AS_ROCE_V1) == 0) {
        finding_set_kind(finding, CHECK_NO_ROUTE);
        finding_explain(finding,
                        "GID index %" PRIu64
                        " is for RoCE v1, whose frames the router between them does not forward.",
                        address->sgid_index);
    } else {
        finding_set_kind(finding, CHECK_HOP_LIMIT);
        finding_explain(finding, "The address handle's grh.hop_limit is the IP time to live. It is "
                                 "less than 2, so the router between them dropped the datagram.");
    }
    return true;
}
