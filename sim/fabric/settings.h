/*
 * The keys of --set, and their scopes. A setting may be for a host, for one of its devices, or for
 * one port. Where several apply to a port, the last one that was given holds.
 *
 * A host's set-up keeps the settings for single devices and ports as text. Each device and port
 * gets a set-up of its own from those when the fabric is created.
 */
#ifndef SIM_FABRIC_SETTINGS_H
#define SIM_FABRIC_SETTINGS_H

#include "sim/fabric/profile.h"

/* The smallest part of a host that can have its own value. */
enum setting_scope { SCOPE_DEVICE, SCOPE_HOST, SCOPE_PORT };

typedef bool setting_reader(const struct setting *setting, char *text, struct host_setup *setup,
                            struct errbuf *err);

struct setting {
    const char *name;
    setting_reader *read;
    size_t offset; /* of a uint64_t, or a flag, in the set-up */
    uint64_t min, max;
    const char *help;
    bool inverted; /* a flag whose member is true for "off" */
    enum setting_scope scope;
    bool is_identity; /* no two can share it, so it is for the first device and port by default */
};

const struct setting *setting_named(const char *key, struct errbuf *err); /* or NULL */

/* Applies `[deviceN.][portN.]KEY`. It changes nothing if it fails. */
bool setup_apply(struct host_setup *setup, const char *path, const char *value, struct errbuf *err);
void setup_free(struct host_setup *setup); /* what setup_apply() has allocated */

/* The set-up of a device, or with a `port` of that port. Both count from 1. */
bool setup_narrow(const struct host_setup *host, unsigned device, unsigned port,
                  struct host_setup *narrow, struct errbuf *err);

/* The name of the device with this set-up and index, which counts from 0. */
void setup_device_name(const struct host_setup *setup, unsigned index, char *name, size_t size);

/* setup_check() for each host, and that no two ports have one address. */
bool setups_check(const struct host_setup *setups, uint32_t count, struct errbuf *err);

/* network_settings.c */
setting_reader set_addresses, set_gids, set_gid_slots, set_reachable, set_link_layer, set_state,
    set_netdev, set_guid, set_congestion, set_queue, set_numa_node, set_pci;

#endif
