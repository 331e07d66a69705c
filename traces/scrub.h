/*
 * Replaces network addresses, host names and folders in a trace's text. One scrubber always gives
 * the same replacement for the same original, so traces scrubbed together still fit together.
 */
#ifndef TRACES_SCRUB_H
#define TRACES_SCRUB_H

#include <jansson.h>

struct scrubber;

struct scrubber *scrubber_new(void);
void scrubber_free(struct scrubber *scrubber);

/* Names cannot be told from other words, so only those given here are replaced. */
void scrubber_hide_name(struct scrubber *scrubber, const char *name);

/* Both return a new copy. */
char *scrubber_text(struct scrubber *scrubber, const char *text);
json_t *scrubber_json(struct scrubber *scrubber, const json_t *json);

#endif
