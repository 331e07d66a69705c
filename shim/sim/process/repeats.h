/*
 * Telling that a polling loop only repeats itself, so that its further rounds need not run.
 *
 * It does if the thread comes to an empty poll with the registers and the stack that it had at an
 * earlier one, and has made no other call since. So a loop that counts its polls in a local
 * variable is never taken for one. A count in other memory is not seen, and the polls that are left
 * out then look like one slow poll.
 */
#ifndef SHIM_SIM_PROCESS_REPEATS_H
#define SHIM_SIM_PROCESS_REPEATS_H

#include <stdint.h>

/* It starts zeroed. Positions are lengths of the idle run (idle.h). */
struct repeats {
    uint64_t next_position;  /* no look is taken before this */
    uint64_t position, hash; /* of the sample that later polls are compared with */
    unsigned polls;          /* since the sample, with its own; 0: there is none */
};

/* At a direct poll. Returns how many polls make one round, or 0 if that is not known. */
unsigned repeats_period(struct repeats *repeats, uint64_t position);

#endif
