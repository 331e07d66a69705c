/* Plan files: one option a line, without the dashes, and `#` comments. */
#ifndef TRACES_RULES_PLAN_H
#define TRACES_RULES_PLAN_H

#include <stdio.h>

#include "traces/base/parse.h"

/* The value is NULL on a line that has none. */
typedef bool plan_option_fn(void *self, char *name, char *value, struct errbuf *err);

/* A problem is given with the file's name and the line's number. */
bool plan_read(const char *path, plan_option_fn *take, void *self, struct errbuf *err);

/* The same for any file that users type: `take` gets each line that is not blank, without comments.
 */
typedef bool line_fn(void *self, char *line, struct errbuf *err);

bool lines_read(const char *path, const char *what, line_fn *take, void *self, struct errbuf *err);

#endif
