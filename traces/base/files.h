/*
 * Output files that destroy nothing by mistake, and are never left half written. For the command
 * only.
 *
 * A staged file is written under another name beside its path, and takes that path only when it is
 * whole. If the command ends before that, by an error or a signal, the staged file is removed, and
 * what was at the path is still there.
 */
#ifndef TRACES_BASE_FILES_H
#define TRACES_BASE_FILES_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

/* From now on no output may replace this file. `what` is a constant, such as "the plan". */
void protect_file(const char *path, const char *what);

/* A new phrase for the file at `path`, if it is protected or is a program. Otherwise NULL. */
char *protected_file(const char *path);

/* Dies if protected_file() names one. `option` begins the message. */
void refuse_protected(const char *path, const char *option);

/* Whether both paths lead to one regular file, or would create the same one. */
bool same_output(const char *a, const char *b);

/* Whether it is a regular file that begins with these bytes. */
bool file_starts_with(const char *path, const char *bytes);

/* Whether the file is the one that standard output or standard error is redirected to. */
bool is_standard_stream(const struct stat *file);

/*
 * Calls `clean_up` when this process exits. Its children do not inherit the call, as they would
 * from atexit().
 */
void at_own_exit(void (*clean_up)(int status));

struct staged_file;

/*
 * Dies if the path cannot be written, or is protected. `mode` is for a new file, as in open(). The
 * path "-" is standard output. That, a pipe or a device cannot be staged, and is written at once.
 */
struct staged_file *staged_open(const char *path, const char *option, mode_t mode);

/* A new descriptor or stream for the contents. Close it before staged_commit(). */
int staged_fd(const struct staged_file *file);
FILE *staged_stream(const struct staged_file *file);

/* Gives the file its path, and frees it. Dies, with errno as the reason, unless it was `written`.
 */
void staged_commit(struct staged_file *file, bool written);

/* Closes a stream. False, with errno, if any write to it has failed. */
static inline bool close_output(FILE *out)
{
    bool ok = !ferror(out);

    return !fclose(out) && ok;
}

#endif
