/*
 * Removes from traces what tells who made them, where and when: addresses, MACs and GUIDs, the
 * names of hosts and users, folders, and the wall clock. One scrubber always gives the same
 * replacement for the same original, so traces scrubbed together still fit together.
 *
 * A name cannot be told from other words, so it must first be learnt from a place that shows what
 * it is. All traces therefore go through scrubber_learn() before any goes through scrubber_copy().
 *
 *   scrub.c          scans text, and replaces names
 *   scrub_numbers.c  addresses, hardware IDs and dates
 *   scrub_paths.c    folders
 *   scrub_trace.c    says what each text of a trace is. Text that it does not know is dropped.
 */
#ifndef TRACES_SCRUB_H
#define TRACES_SCRUB_H

#include "traces/reader.h"
#include "traces/writer.h"

/* A replaced folder is this and a number. */
#define SCRUBBED_FOLDER "folder"

struct scrubber;

struct scrubber *scrubber_new(void);
void scrubber_free(struct scrubber *scrubber);

/* The first is for any word. The second is for a user, and passes over names such as root. */
void scrubber_hide_name(struct scrubber *scrubber, const char *name);
void scrubber_hide_user(struct scrubber *scrubber, const char *name);

enum scrub_style {
    SCRUB_PROSE, /* a message or a shell script: a space ends a path */
    SCRUB_WORD,  /* one word of a command, or one path: its folders may hold spaces */
    SCRUB_VALUE, /* it holds no path */
    SCRUB_NAMES, /* a version, which would be taken for an address: only names are replaced */
};

/* Returns a new copy. */
char *scrubber_text(struct scrubber *scrubber, const char *text, enum scrub_style style);

/* Reads the trace to its end, and returns how it ended. */
enum trace_status scrubber_learn(struct scrubber *scrubber, struct trace_reader *reader);

/* Writes a compressed copy to `fd`, and closes that. Returns 0 or a negative errno. */
int scrubber_copy(struct scrubber *scrubber, struct trace_reader *reader, int fd);

/* Whether the trace is such a copy; and, once it has been read, one of a trace that was cut short.
 */
bool trace_is_scrubbed(const struct trace_reader *reader);
bool trace_was_cut_short(const struct trace_reader *reader);

#endif
