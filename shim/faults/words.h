/*
 * Reading what users type: numbers with units, and words from a list. Letter case never matters.
 * Each reader returns false and leaves one line in `problem` when the text will not do.
 */
#ifndef SHIM_FAULTS_WORDS_H
#define SHIM_FAULTS_WORDS_H

#include "traces/base/basics.h"

struct problem {
    char text[512];
};

/* Returns false, so that a reader can end with it. */
bool complain(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Puts "CONTEXT: " before the line, and returns false. */
bool complain_within(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The rows of a table whose first member is its name; a NULL name is passed over. */
struct words {
    const void *rows;
    size_t count, stride;
};

#define WORDS(table) ((struct words){table, COUNT(table), sizeof((table)[0])})

/* A miss names the nearest word; `what` says what kind of word was wanted. */
bool read_word(const char *text, struct words words, const char *what, size_t *index,
               struct problem *problem);

bool read_number(const char *text, uint64_t min, uint64_t max, uint64_t *value,
                 struct problem *problem);
bool read_switch(const char *text, bool *on, struct problem *problem); /* on or off */
bool read_time(const char *text, uint64_t *ns, struct problem *problem);
bool read_size(const char *text, uint64_t *bytes, struct problem *problem);
bool read_speed(const char *text, uint64_t *megabits, struct problem *problem);
bool read_chance(const char *text, uint64_t *billionths, struct problem *problem);

/* Ends the text at the first `separator`, and returns what follows it, or NULL. */
char *split_at(char *text, const char *separator);
char *trim(char *text);

#endif
