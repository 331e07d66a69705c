/*
 * The end of what a host's programs have printed. When no finding explains a failure, their own
 * words are the best clue. They are shown in the report, and never stored in a trace.
 */
#ifndef SIM_CORE_LAST_LINES_H
#define SIM_CORE_LAST_LINES_H

#include <jansson.h>
#include <stdbool.h>

/* Room for a failed assertion and the backtrace that follows it. */
enum { LAST_LINES_BYTES = 4096 };

/* Starts zeroed. */
struct last_lines {
    char text[LAST_LINES_BYTES];
    size_t length;
    bool cut; /* earlier text has been dropped, so the first line may be incomplete */
};

void last_lines_add(struct last_lines *lines, const char *bytes, size_t length);

/* A new array of the last few lines, led by an earlier one that tells of a failed assertion. */
json_t *last_lines_json(const struct last_lines *lines);

/* Prints an object that has such an array for each host, to standard error. It may be NULL. */
void last_lines_print(const json_t *by_host);

#endif
