/* Why an address was refused, or leads nowhere. See why.h. */
#include "traces/checks/phrases.h"
#include "traces/checks/why.h"
#include "traces/checks/why_network.h"

/* Enough for a usual table, and a finding still fits on a screen. */
enum { MAX_GIDS_LISTED = 8 };

bool why_port(struct finding *finding, const char *field, const struct model_device *device,
              uint64_t port)
{
    if (!device || (port >= 1 && port <= device->attr.ports))
        return false;
    finding_set_kind(finding, CHECK_BAD_VALUE);
    finding_explain(finding, "%s is %" PRIu64 ", and %s has %s, counted from 1.", field, port,
                    device->name, counted(device->attr.ports, "port"));
    return true;
}

bool why_gid_index(struct finding *finding, const struct model_port *port, uint64_t index)
{
    if (!port || gid_at(port, index))
        return false;
    finding_set_kind(finding, CHECK_BAD_GID_INDEX);
    finding_explain(finding,
                    "GID index %" PRIu64 " of %s port %" PRIu64 " is empty. The table has:", index,
                    port->device->name, port->attr.port);
    for (size_t i = 0; i < MIN(port->gid_count, MAX_GIDS_LISTED); i++)
        finding_explain(finding, "  index %" PRIu64 ": %s", port->gids[i].index,
                        gid_kind_text(&port->gids[i]));
    return true;
}

static bool would_work(const struct model_gid *own, const struct model_gid *theirs)
{
    return own->reaches && theirs->reaches && own->version == theirs->version &&
           gid_is_ipv4(own->text) == gid_is_ipv4(theirs->text) &&
           gid_is_link_local(own->text) == gid_is_link_local(theirs->text);
}

static void list_working(struct finding *finding, const struct model_port *from,
                         const struct model_port *to)
{
    size_t count = 0;

    for (const struct model_gid *own = from->gids; own < from->gids + from->gid_count; own++)
        for (const struct model_gid *theirs = to->gids; theirs < to->gids + to->gid_count; theirs++)
            if (would_work(own, theirs) && count++ < MAX_GIDS_LISTED)
                finding_explain(finding,
                                "GID index %" PRIu64 " (%s) %s host%u's index %" PRIu64 " (%s).",
                                own->index, gid_kind_text(own),
                                own->reaches == REACH_YES ? "can reach" : "is of one kind with",
                                to->device->host->number, theirs->index, theirs->text);
    if (!count)
        finding_explain(finding, "No GID of this port can reach host%u.", to->device->host->number);
}

bool why_unreachable(struct checks *checks, struct finding *finding, struct model_device *device,
                     const struct model_address *address)
{
    const struct model_port *from = model_device_port(device, address->port),
                            *to = port_addressed(checks, device, address, NULL);
    const struct model_gid *own = gid_at(from, address->sgid_index);

    if (!own || device->attr.link != LINK_ROCE)
        return false;

    const struct model_gid *theirs = model_find_gid(to, address->dgid, own->version);
    const char *mine = phrase("GID index %" PRIu64 " (%s)", own->index, gid_kind_text(own));

    if (gid_is_ipv4(own->text) != gid_is_ipv4(address->dgid))
        finding_explain(finding,
                        "%s cannot reach %s: one is an IPv4 address, and the other is not.", mine,
                        address->dgid);
    else if (to != from && (!own->reaches || (theirs && !theirs->reaches)))
        finding_explain(finding, "%s cannot reach %s: the network does not carry such addresses.",
                        mine, address->dgid);
    else if (to && !theirs)
        finding_explain(
            finding,
            "%s cannot reach %s: the peer has that GID only for the other version of RoCE.", mine,
            address->dgid);
    else
        return false;
    finding_set_kind(finding, CHECK_UNREACHABLE_GID);
    if (to)
        list_working(finding, from, to);
    return true;
}

/* ibv_query_gid gives zeros for an empty slot, and no error. The peer may have sent those. */
static bool why_empty_gid(struct checks *checks, struct finding *finding)
{
    const struct model_process *process, *asker = checks->process;

    TAILQ_FOREACH (process, &checks->processes, link)
        if (!asker->empty_gid.port && process->empty_gid.port)
            asker = process;

    const struct empty_gid *gid = &asker->empty_gid;

    if (!gid->port || gid_at(gid->port, gid->index))
        return false;
    finding_explain(finding, "The address has no GID, and on host%u ibv_query_gid gave all zeros.",
                    asker->host->number);
    finding_relate(finding, "GID queried", gid->queried);
    return why_gid_index(finding, gid->port, gid->index);
}

bool why_address(struct checks *checks, struct finding *finding, struct model_device *device,
                 const struct model_address *address)
{
    const struct model_port *port = model_device_port(device, address->port);
    uint64_t error = event_error(checks->event);

    if (why_port(finding, "ah_attr.port_num", device, address->port) || !port)
        return finding->why;
    if (device->attr.link == LINK_IWARP) {
        finding_set_kind(finding, CHECK_IWARP_MANUAL_CONNECT);
        finding_explain(finding,
                        "%s is an iWARP device, which has no addresses but those of rdma_cm.",
                        device->name);
        return true;
    }

    bool lacks_grh = !*address->dgid && (device->attr.link == LINK_ROCE || port->attr.needs_grh);

    if ((lacks_grh || strcmp(address->dgid, "::") == 0) && why_empty_gid(checks, finding))
        return true;
    if (lacks_grh) {
        finding_set_kind(finding, CHECK_MISSING_GRH);
        finding_explain(
            finding,
            "ah_attr.is_global is 0, but every address needs a GRH with the peer's GID, "
            "because %s %s.",
            device->name,
            device->attr.link == LINK_ROCE ? "is a RoCE device, which has no LIDs"
                                           : "has IBV_QPF_GRH_REQUIRED in its port's flags");
        return true;
    }
    if (!*address->dgid)
        return false;
    if (why_gid_index(finding, port, address->sgid_index))
        return true;
    if (strcmp(address->dgid, "::") == 0) {
        finding_set_kind(finding, CHECK_WRONG_ADDRESS);
        finding_explain(
            finding, "grh.dgid is all zeros: it was never filled in, or comes from an empty slot.");
        return true;
    }
    if (why_unreachable(checks, finding, device, address))
        return true;
    if (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH)
        return false;
    if (why_no_neighbour(checks, finding, device, address))
        return true;

    const struct model_port *to = port_addressed(checks, device, address, NULL);

    finding_set_kind(finding,
                     to || !checks->config.all_hosts ? CHECK_UNREACHABLE_GID : CHECK_WRONG_ADDRESS);
    finding_explain(finding, "Nobody answered for %s, from GID index %" PRIu64 " (%s)%s.",
                    address->dgid, address->sgid_index,
                    gid_kind_text(gid_at(port, address->sgid_index)),
                    !to && checks->config.all_hosts ? ": no open device has that GID" : "");
    if (to)
        list_working(finding, port, to);
    return true;
}
