/* Events as lines of text and as JSON. */
#ifndef TRACES_PRINT_H
#define TRACES_PRINT_H

#include <jansson.h>
#include <stdio.h>

#include "traces/event.h"

enum { MAX_MODULES = 1024, SITE_TEXT_BYTES = EVENT_MAX_TEXT + 24 };

/* The names that `module` events have given so far. Starts zeroed. */
struct modules {
    char *names[MAX_MODULES];
};

void modules_learn(struct modules *modules, const struct event_row *row, const struct event *event);
void modules_free(struct modules *modules);

/* Gives "rping+0x2a41". */
const char *site_text(const struct modules *modules, uint64_t site, char text[SITE_TEXT_BYTES]);

/* Both keep foreign text harmless: bytes that a terminal or JSON cannot take become \xNN. */
void print_escaped(FILE *out, const char *text);
json_t *json_escaped(const char *text);

/* For text that must come back as it was: a string, or a list of bytes where it is not UTF-8. */
json_t *json_exact(const char *text);
char *json_bytes(const json_t *json); /* the reverse; NULL if it is neither */

void event_print(FILE *out, const struct modules *modules, uint64_t number,
                 const struct event_row *row, const struct event *event);
json_t *event_json(const struct modules *modules, uint64_t number, const struct event_row *row,
                   const struct event *event);

#endif
