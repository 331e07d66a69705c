/* Replacing network addresses, host names and folders in traces, each always by the same. */
#ifndef TRACES_SCRUB_H
#define TRACES_SCRUB_H

#include <jansson.h>

void scrub_learn_name(const char *name); /* a further word to hide */
char *scrub_text(const char *text);
json_t *scrub_json(const json_t *json);

#endif
