/*
 * The spool: a folder in which the programs' processes leave their counts and their traces. It is
 * removed when the supervisor exits.
 *
 * The supervisor's own events are held back until the end, when all are merged by time.
 */
#ifndef SIM_LAB_SPOOL_H
#define SIM_LAB_SPOOL_H

#include "shim/abi/host_state.h"
#include "sim/core/run.h"

struct spool *spool_new(struct run *run);

char *spool_path(const struct spool *spool, const struct host *host, const char *suffix);
struct host_state *spool_state(const struct spool *spool, const struct host *host);

void spool_collect(struct spool *spool); /* into the rules' counts and the journal */

#endif
