/*
 * What a recording shows of its hosts: their command lines, names, addresses and devices. From
 * this come the commands and settings of simulated hosts that resemble them.
 *
 * Hosts are numbered from 1, as the merge numbers them.
 */
#ifndef SIM_REPLAY_RECORDED_HOSTS_H
#define SIM_REPLAY_RECORDED_HOSTS_H

#include "sim/replay/recorded_devices.h"
#include "traces/merge.h"

/* Bounds what a damaged trace can make us keep and compare. */
enum { MAX_RECORDED_NAMES = 32 };

struct recorded_host {
    char **arguments, **variables;
    size_t argument_count, variable_count;
    char *program, *machine, *folder, *peer_address; /* or NULL */
    char *addresses[MAX_RECORDED_NAMES]; /* IPv4, from its GIDs and its own ends of connections */
    size_t address_count;
    uint64_t began_ns; /* in the merge's time */
    uint64_t memlock;  /* UINT64_MAX: unlimited */
    bool listens, connects, is_forked;

    struct recorded_devices devices; /* with those that others on its machine show */
    struct grants grants;
};

struct recorded_hosts {
    struct recorded_host *rows;
    size_t count;
    bool keeps_addresses; /* the simulated hosts get the recorded ones; true unless it is changed */
};

/* Reads the merge to its end. */
void recorded_hosts_read(struct recorded_hosts *hosts, struct merge *merge);
void recorded_hosts_free(struct recorded_hosts *hosts);

/*
 * The host with the longest name that the text begins with, or 0. Of several hosts on one machine
 * it gives the first, since servers come first.
 */
size_t recorded_host_named(const struct recorded_hosts *hosts, const char *text, size_t *length);

/* Whether it is in the simulator's own network, which the lab has too. */
bool is_simulators_address(const char *address);

/* The first host that was recorded on the same machine as this one; it may be this one. */
size_t recorded_host_machine(const struct recorded_hosts *hosts, size_t host);

/* Whether the host's arguments name one of the hosts or it connects, and it does not listen. */
bool recorded_host_is_client(const struct recorded_hosts *hosts, size_t host);

/*
 * A new command line for all hosts, joined by ":::" and ending in NULL. A host's name in an
 * argument is replaced by its address in the simulation. `env` sets the recorded variables, and the
 * recorded folder if the program can be found only from there.
 */
char **recorded_hosts_commands(const struct recorded_hosts *hosts);

/* The name of the nearest profile, or NULL if the recording shows no device. */
const char *recorded_hosts_profile(const struct recorded_hosts *hosts);

/* New values for --set, ending in NULL, for all in which the hosts differ from that profile. */
char **recorded_hosts_settings(const struct recorded_hosts *hosts, const char *profile);

#endif
