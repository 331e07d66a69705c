/*
 * Numbering work requests; see `serial` in traces/event.h.
 *
 * A WR gets the process's next serial when the backend asks for it, or else when its post is
 * recorded. A refused WR is recorded with 0. No serial is given twice, but one stays unused if the
 * backend has asked for it and the device then refuses the WR.
 *
 * Serials are not reserved for a whole list beforehand, because the list must not be read beyond
 * a WR that is refused: the provider would not read it.
 */
#ifndef SHIM_VERBS_SERIALS_H
#define SHIM_VERBS_SERIALS_H

#include <stddef.h>
#include <stdint.h>

/* The serials that the backend has asked for in one post call, in list order. It starts zeroed. */
struct wr_serials {
    uint64_t first;
    size_t count;
    uint64_t *scattered; /* all of them, if another thread has posted in between; else NULL */
};

uint64_t serial_assign(struct wr_serials *serials); /* to the next WR of the list */

/* For the event of the accepted WR at `index` in the list. Call it once for each. */
uint64_t serial_to_record(const struct wr_serials *serials, size_t index);

void serials_free(struct wr_serials *serials);

/*
 * From now on each thread reserves this many at a time, so that threads which post at once do not
 * contend for the counter. Serials are then in order only within a thread.
 */
void serials_reserve_in_runs(uint64_t length);

/* Call it before the first post, so that the child of a fork counts from 1 again. */
void serials_start(void);

#endif
