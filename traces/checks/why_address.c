/* Why an address was refused, or leads nowhere. */
#include "traces/checks/model.h"

enum { MOST_GIDS_LISTED = 8 };

bool why_port(struct finding *finding, const char *field, const struct seen_device *device,
              uint64_t port)
{
    if (!device || (port >= 1 && port <= device->is.ports))
        return false;
    settle_kind(finding, CHECK_BAD_VALUE);
    explain(finding, "%s is %" PRIu64 ", and %s has %s, counted from 1.", field, port, device->name,
            counted(device->is.ports, "port"));
    return true;
}

bool why_gid_index(struct finding *finding, const struct seen_port *port, uint64_t index)
{
    if (!port || gid_at(port, index))
        return false;
    settle_kind(finding, CHECK_BAD_GID_INDEX);
    explain(finding, "GID index %" PRIu64 " of %s port %" PRIu64 " is empty. The table has:", index,
            port->device->name, port->is.port);
    for (size_t i = 0; i < MIN(port->gid_count, MOST_GIDS_LISTED); i++)
        explain(finding, "  index %" PRIu64 ": %s", port->gids[i].index,
                gid_kind_text(&port->gids[i]));
    return true;
}

static bool is_ipv4(const char *gid)
{
    return strncmp(gid, "::ffff:", strlen("::ffff:")) == 0;
}

static bool is_link_local(const char *gid)
{
    return strncmp(gid, "fe80:", strlen("fe80:")) == 0;
}

static bool would_work(const struct seen_gid *own, const struct seen_gid *theirs)
{
    return own->reaches && theirs->reaches && own->version == theirs->version &&
           is_ipv4(own->text) == is_ipv4(theirs->text) &&
           is_link_local(own->text) == is_link_local(theirs->text);
}

static void list_working(struct finding *finding, const struct seen_port *from,
                         const struct seen_port *to)
{
    size_t count = 0;

    for (const struct seen_gid *own = from->gids; own < from->gids + from->gid_count; own++)
        for (const struct seen_gid *theirs = to->gids; theirs < to->gids + to->gid_count; theirs++)
            if (would_work(own, theirs) && count++ < MOST_GIDS_LISTED)
                explain(finding, "GID index %" PRIu64 " (%s) %s host%u's index %" PRIu64 " (%s).",
                        own->index, gid_kind_text(own),
                        own->reaches == REACH_YES ? "can reach" : "is of one kind with",
                        to->device->host->number, theirs->index, theirs->text);
    if (!count)
        explain(finding, "No GID of this port can reach host%u.", to->device->host->number);
}

bool why_unreachable(struct finding *finding, struct seen_device *device,
                     const struct seen_address *address)
{
    const struct seen_port *from = port_of(device, address->port),
                           *to = port_addressed(device, address, NULL);
    const struct seen_gid *own = gid_at(from, address->sgid_index);

    if (!own || device->is.link != LINK_ROCE)
        return false;

    const struct seen_gid *theirs = gid_named(to, address->dgid, own->version);
    const char *mine = phrase("GID index %" PRIu64 " (%s)", own->index, gid_kind_text(own));

    if (is_ipv4(own->text) != is_ipv4(address->dgid))
        explain(finding, "%s cannot reach %s: one is an IPv4 address, and the other is not.", mine,
                address->dgid);
    else if (to != from && (!own->reaches || (theirs && !theirs->reaches)))
        explain(finding, "%s cannot reach %s: the network does not carry such addresses.", mine,
                address->dgid);
    else if (to && !theirs)
        explain(finding,
                "%s cannot reach %s: the peer has that GID only for the other version of RoCE.",
                mine, address->dgid);
    else
        return false;
    settle_kind(finding, CHECK_UNREACHABLE_GID);
    if (to)
        list_working(finding, from, to);
    return true;
}

bool why_address(struct finding *finding, struct seen_device *device,
                 const struct seen_address *address)
{
    const struct seen_port *port = port_of(device, address->port);
    uint64_t error = event_error(model.event);

    if (why_port(finding, "ah_attr.port_num", device, address->port) || !port)
        return finding->why;
    if (device->is.link == LINK_IWARP) {
        settle_kind(finding, CHECK_IWARP_MANUAL_CONNECT);
        explain(finding, "%s is an iWARP device, which has no addresses but those of rdma_cm.",
                device->name);
        return true;
    }
    if (!*address->dgid && (device->is.link == LINK_ROCE || port->is.needs_grh)) {
        settle_kind(finding, CHECK_MISSING_GRH);
        explain(finding,
                "ah_attr.is_global is 0, but every address needs a GRH with the peer's GID, "
                "because %s %s.",
                device->name,
                device->is.link == LINK_ROCE ? "is a RoCE device, which has no LIDs"
                                             : "has IBV_QPF_GRH_REQUIRED in its port's flags");
        return true;
    }
    if (!*address->dgid)
        return false;
    if (why_gid_index(finding, port, address->sgid_index))
        return true;
    if (strcmp(address->dgid, "::") == 0) {
        settle_kind(finding, CHECK_WRONG_ADDRESS);
        explain(finding,
                "grh.dgid is all zeros: it was never filled in, or comes from an empty slot.");
        return true;
    }
    if (why_unreachable(finding, device, address))
        return true;
    if (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH)
        return false;

    const struct seen_port *to = port_addressed(device, address, NULL);

    settle_kind(finding, to || !model.setup.whole ? CHECK_UNREACHABLE_GID : CHECK_WRONG_ADDRESS);
    explain(finding, "Nobody answered for %s, from GID index %" PRIu64 " (%s)%s.", address->dgid,
            address->sgid_index, gid_kind_text(gid_at(port, address->sgid_index)),
            !to && model.setup.whole ? ": no open device has that GID" : "");
    if (to)
        list_working(finding, port, to);
    return true;
}
