/*
 * Parsing what users type: numbers with units, and names from a table. Letter case never matters.
 * On bad input a parser returns false and leaves one line in `err`, free of control characters.
 *
 * The preload links this, so it allocates nothing and does not depend on the program's LC_NUMERIC.
 */
#ifndef TRACES_BASE_PARSE_H
#define TRACES_BASE_PARSE_H

#include "traces/base/basics.h"

#define PROBABILITY_ONE UINT64_C(1000000000) /* probabilities are in billionths */

struct errbuf {
    char text[512];
};

/* Returns false, so that a parser can end with it. */
bool set_error(struct errbuf *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts "CONTEXT: " before the line, and returns false. */
bool prefix_error(struct errbuf *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The rows of a table whose first member is its name; a row with a NULL name is skipped. */
struct name_table {
    const void *rows;
    size_t count, stride;
};

#define NAME_TABLE(table) ((struct name_table){table, COUNT(table), sizeof((table)[0])})

/* The error suggests the nearest name. `what` says what kind of name was expected. */
bool parse_name(const char *text, struct name_table table, const char *what, size_t *index,
                struct errbuf *err);

/* Decimal, or hexadecimal after 0x. */
bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value,
                  struct errbuf *err);
bool parse_on_off(const char *text, bool *on, struct errbuf *err); /* on or off */

/* These take a decimal fraction and a unit, and round down. */
bool parse_time(const char *text, uint64_t *ns, struct errbuf *err);
bool parse_size(const char *text, uint64_t *bytes, struct errbuf *err);
bool parse_speed(const char *text, uint64_t *megabits, struct errbuf *err);
bool parse_probability(const char *text, uint64_t *billionths, struct errbuf *err);

/* Ends the text at the first `separator`, and returns what follows it, or NULL. */
char *split_at(char *text, const char *separator);
char *trim(char *text); /* removes white space from both ends, in place */

#endif
