/*
 * Events as lines of text and as JSON. Text from a program or a trace is never trusted: it cannot
 * reach a terminal as control characters, or make the JSON invalid.
 */
#ifndef TRACES_PRINT_H
#define TRACES_PRINT_H

#include <jansson.h>
#include <stdio.h>

#include "traces/stacks.h"

/* Bytes that a terminal or JSON cannot take become \xNN. */
void print_escaped(FILE *out, const char *text);
json_t *json_escaped(const char *text);

/* For text that must be read back exactly: a string, or a list of bytes where it is not UTF-8. */
json_t *json_exact(const char *text);
char *json_bytes(const json_t *json); /* the reverse; NULL if it is neither */

json_t *host_json(uint32_t host);                        /* "host1", or null for 0 */
void fields_print(FILE *out, const struct event *event); /* its kind, and then its fields */

/* JSON has every field. Text leaves out bookkeeping, and what a field's type says to leave out. */
void event_print(FILE *out, struct stacks *stacks, uint64_t number, const struct event *event);
void event_print_json(FILE *out, struct stacks *stacks, uint64_t number, const struct event *event);

/*
 * These write JSON as they go: building a json_t for each of millions of events costs several times
 * as much. The second writes an object's members without its braces, and returns whether it had
 * any.
 */
void print_json_string(FILE *out, const char *text); /* null for NULL */
bool fields_print_json(FILE *out, const struct event *event, bool compact);

#endif
