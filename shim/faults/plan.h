/* Plan files: one option a line, without the dashes, and `#` comments. */
#ifndef SHIM_FAULTS_PLAN_H
#define SHIM_FAULTS_PLAN_H

#include <stdio.h>

#include "shim/faults/words.h"

/* The value is NULL on a line that has none. */
typedef bool plan_option_fn(void *self, char *name, char *value, struct problem *problem);

/* A problem is given with the file's name and the line's number. */
bool plan_read(const char *path, plan_option_fn *take, void *self, struct problem *problem);

/* The same for any file that users type: `take` gets each line that is not blank, without comments.
 */
typedef bool line_fn(void *self, char *line, struct problem *problem);

bool lines_read(const char *path, const char *what, line_fn *take, void *self,
                struct problem *problem);

#endif
