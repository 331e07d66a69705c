/*
 * Devices with their ports, GID tables and partition tables, and which port or QP an address leads
 * to. A device lasts as long as the checks. Look-ups take a NULL device or port, and give NULL.
 */
#ifndef TRACES_CHECKS_DEVICES_H
#define TRACES_CHECKS_DEVICES_H

#include "traces/checks/state.h"

/* Entries beyond these are ignored, which bounds what a damaged trace can allocate. */
enum { MAX_PORTS = 16, MAX_GIDS = 256, MAX_PKEYS = 32 };

enum { GID_TEXT_BYTES = 48 }; /* room for any IPv6 address */

struct model_gid {
    uint64_t index, version, reaches, prefix; /* as in the `gid` event */
    char *text;
};

struct model_port {
    struct model_device *device;
    struct port_fields attr; /* `port` is 0 until it has been described */
    struct model_gid *gids;
    size_t gid_count;
    uint64_t pkeys[MAX_PKEYS];
};

struct model_device {
    TAILQ_ENTRY(model_device) link;
    struct model_host *host;
    char *name;
    struct device_fields attr;
    struct model_port ports[MAX_PORTS];
    uint64_t live[OBJ_TYPES]; /* how many objects of each type it has */
};

/* The address vector of a QP or an AH. */
struct model_address {
    uint64_t port, sgid_index, dlid;
    char dgid[GID_TEXT_BYTES]; /* empty: no GRH */
    struct model_host *host;   /* that has the destination, once known */
};

struct model_qp;

event_reader on_device, on_port, on_gid, on_pkey, on_open_device;
void model_free_devices(struct checks *checks);

struct model_device *
current_device(struct checks *checks); /* the one that the current call was made on */
struct model_port *model_device_port(struct model_device *device, uint64_t number);
struct model_port *model_qp_port(const struct model_qp *qp);
const struct model_gid *gid_at(const struct model_port *port, uint64_t index);
const struct model_gid *model_find_gid(const struct model_port *port, const char *text,
                                       uint64_t version);

/* Where an address leads: by LID from an InfiniBand device, and otherwise by GID. */
struct model_port *port_addressed(struct checks *checks, const struct model_device *from,
                                  const struct model_address *address,
                                  const struct model_host *host /* or NULL */);
struct model_qp *qp_addressed(struct checks *checks, const struct model_device *from,
                              struct model_address *address, uint64_t qpn);
struct model_qp *peer_of(struct checks *checks, struct model_qp *qp); /* it may be destroyed */

static inline bool gid_is_ipv4(const char *gid)
{
    return starts_with(gid, "::ffff:");
}

static inline bool gid_is_link_local(const char *gid)
{
    return starts_with(gid, "fe80:");
}

#endif
