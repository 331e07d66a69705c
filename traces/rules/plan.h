/*
 * Plan files: one option a line, without the dashes, and `#` comments. Users edit and paste them,
 * so any line ending, a byte order mark, no-break spaces and quotes around a value are accepted.
 * A value that a line cannot hold as it is, is written as $'...' with escapes, as in a shell.
 */
#ifndef TRACES_RULES_PLAN_H
#define TRACES_RULES_PLAN_H

#include <stdio.h>

#include "traces/base/parse.h"

/* The value is NULL on a line that has none. */
typedef bool plan_option_fn(void *self, char *name, char *value, struct errbuf *err);

/* An error starts with the file's name and the line's number. */
bool plan_read(const char *path, plan_option_fn *take, void *self, struct errbuf *err);

/* The same for any file that users write. `take` gets each non-blank line, without its comment. */
typedef bool line_fn(void *self, char *line, struct errbuf *err);

bool lines_read(const char *path, const char *what, line_fn *take, void *self, struct errbuf *err);

#endif
