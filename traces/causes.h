/* What must have come before what, between traces whose clocks need not agree. */
#ifndef TRACES_CAUSES_H
#define TRACES_CAUSES_H

#include "traces/merge.h"

/* Reads each source's file once more, joins the QPs, and sets the offsets of the clocks. */
void causes_find(struct merge *merge);

/* Whether the source's next event follows from one that another source has yet to give. */
bool causes_hold_back(const struct merge *merge, const struct merge_source *source);
void causes_note(struct merge_source *source); /* its next event is being given */
void causes_free(struct merge_source *source);

#endif
