/*
 * A search's JSON result, as CI uses it: as a baseline of known failures, merged with those of
 * other machines, and as JUnit XML.
 *
 * Each failure has an `id`, which is its cause without line numbers and offsets. So it stays the
 * same while the program is edited.
 */
#ifndef SIM_EXPLORE_REPORTS_H
#define SIM_EXPLORE_REPORTS_H

#include <jansson.h>

#include "traces/base/files.h"

char *failure_id(const char *cause); /* a new string */

json_t *search_result_read(const char *path); /* dies unless it is one */

/* Whether it has that id among its failures, or among its known ones. It may be NULL. */
bool search_result_has(const json_t *result, const char *id);

/* Adds up the runs and the counts. Of two failures with one id, that with fewer choices stays. */
void search_result_merge(json_t *total, const json_t *result);

void search_result_save_junit(const json_t *result, struct staged_file *file); /* commits it */

#endif
