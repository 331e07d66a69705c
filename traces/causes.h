/*
 * Causal order between traces whose clocks need not agree. Two facts give it: a QP is created
 * before its peer is connected to it, and a message is posted before it is received.
 *
 * The first few such pairs of events bound the offset between two clocks. During the merge every
 * pair holds the effect back until its cause has been emitted, which also corrects for drift.
 */
#ifndef TRACES_CAUSES_H
#define TRACES_CAUSES_H

#include "traces/merge.h"

/* Reads each source's file once more, pairs the connected QPs, and sets the clock offsets. */
void causes_find(struct merge *merge);

/* Whether the source's next event is caused by one that another source has yet to emit. */
bool causes_hold_back(const struct merge *merge, const struct merge_source *source);
void causes_note(struct merge_source *source); /* its next event is being emitted */
void causes_free(struct merge_source *source);

#endif
