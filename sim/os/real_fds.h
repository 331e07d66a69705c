/*
 * Real descriptors: those that threads wait on, and the programs' standard streams. They are looked
 * at only between turns, and only after something may have changed them.
 */
#ifndef SIM_OS_REAL_FDS_H
#define SIM_OS_REAL_FDS_H

#include "sim/sched/task.h"

/* Takes the thread's descriptors from the courier; its pollfd array says what it waits for. */
void watch_parcels(struct thread *thread, uint64_t pollfds, uint64_t count);
void watch_forget(struct thread *thread);
void watch_stir(void);
void watch_settle(void);

/* Before a hang is declared: true if input came that a thread was waiting for. */
bool watch_last_resort(void);

/* Gives the ends that the host's command gets. The caller closes the second and third. */
void watch_open_streams(struct host *host, int streams[3]);

#endif
