/* Runs on real devices: this machine's own, or Soft-RoCE with a device and an address for each
 * host. */
#ifndef SIM_LAB_LAB_H
#define SIM_LAB_LAB_H

#include "shim/abi/host_state.h"
#include "sim/os/os.h"
#include "sim/os/supervisor.h"

enum { MAX_LAB_HOSTS = 32 };

/* live.c: returns the command's exit status. */
int run_live(const struct run_config *wanted);

/* spawn.c */
void spawn(struct host *host);
bool is_asleep(pid_t pid); /* with all its threads and descendants */

/* spool.c: the folder where the programs' processes leave their counts and events. */
void spool_open(void);
char *spool_path(const struct host *host, const char *what);
struct host_state *spool_state(const struct host *host);
void spool_collect(void); /* into the rules' tallies and the journal */

/* network.c: taken down again at exit. */
void network_open(void);
int network_tap(const struct host *host);

/* namespaces.c */
bool namespaces_enter(const struct host *host); /* if it has one */

/* switch.c: the wire between the hosts' taps. */
void switch_open(void);
void switch_receive(const struct host *from);
void switch_set_port(const struct host *host, bool up);
void switch_close(void);

#endif
