/*
 * What a recording shows of its hosts: their command lines, names, addresses and devices. From
 * this come the commands and settings of simulated hosts that resemble them.
 *
 * Hosts are numbered from 1, as the merge numbers them. Only the first device and port of each
 * host are copied.
 */
#ifndef SIM_REPLAY_RECORDED_HOSTS_H
#define SIM_REPLAY_RECORDED_HOSTS_H

#include "traces/merge.h"

struct recorded_hosts {
    struct recorded_host *rows;
    size_t count;
};

/* Reads the merge to its end. */
void recorded_hosts_read(struct recorded_hosts *hosts, struct merge *merge);
void recorded_hosts_free(struct recorded_hosts *hosts);

/* Whether the host's arguments name one of the hosts, and it does not listen itself. */
bool recorded_host_is_client(const struct recorded_hosts *hosts, size_t host);

/*
 * A new command line for all hosts, joined by ":::" and ending in NULL. Each host's name or IPv4
 * address in an argument is replaced by its simulated address.
 */
char **recorded_hosts_commands(const struct recorded_hosts *hosts);

/* The name of the nearest profile, or NULL if the recording shows no device. */
const char *recorded_hosts_profile(const struct recorded_hosts *hosts);

/* New values for --set, ending in NULL, for all in which the hosts differ from that profile. */
char **recorded_hosts_settings(const struct recorded_hosts *hosts, const char *profile);

#endif
