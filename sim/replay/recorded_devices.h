/*
 * The devices and ports that a recording shows of one host. A port is kept as it was when it was
 * first described.
 */
#ifndef SIM_REPLAY_RECORDED_DEVICES_H
#define SIM_REPLAY_RECORDED_DEVICES_H

#include <arpa/inet.h>

#include "sim/fabric/profile.h"
#include "traces/base/map.h"

struct recorded_port {
    struct port_fields fields;  /* zeroed if the recording does not show the port */
    const char *gids[MAX_GIDS]; /* as the setting gids= names their kinds; NULL: empty */
    char addresses[MAX_CHOSEN_ADDRESSES][INET6_ADDRSTRLEN]; /* of the GIDs, in their order */
    uint8_t prefixes[MAX_CHOSEN_ADDRESSES];                 /* 0: not known */
    size_t address_count;
    uint16_t pkeys[MAX_PKEYS];
    size_t pkey_count;
    bool is_complete; /* further events describe a later state */
};

struct recorded_device {
    char name[DEVICE_NAME_BYTES];
    struct device_fields fields;
    struct recorded_port *ports;
    size_t port_count; /* at least 1 */
};

/* It starts zeroed. */
struct recorded_devices {
    struct recorded_device *rows;
    size_t count, port_count;
    uint64_t listed;      /* the most that ibv_get_device_list() gave */
    struct map by_number; /* by process and its own number for a device: the index, plus 1 */
    bool has_overflowed;  /* there were more ports than a simulated host can have */
};

void recorded_devices_add(struct recorded_devices *devices, const struct event *event);

/* Copies the devices that only `other` has, which is of the same machine. */
void recorded_devices_join(struct recorded_devices *devices, const struct recorded_devices *other);

/*
 * A process describes only the devices that it opens. This adds stand-ins for the others that it
 * has listed, and sorts all by name. Nothing can be added after it.
 */
void recorded_devices_complete(struct recorded_devices *devices);
void recorded_devices_free(struct recorded_devices *devices);

/* The IPv4 address in the text of a GID, or NULL. */
const char *ipv4_of_gid(const char *gid);

#endif
