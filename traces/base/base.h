/*
 * traces/base is the lowest layer: helpers that know nothing of RDMA or of traces. It may use only
 * the C library.
 *
 *   basics.h  macros and arithmetic     for the command and the preload
 *   parse.h   text that users type      for the command and the preload
 *   base.h    logging, memory, lists    for the command only
 *   map.h     a table keyed by number   for the command only
 *   quote.h   text that stays text      for the command only
 *   files.h   safe output files         for the command only
 *
 * Allocation here never returns NULL: it ends the process. That is why the preload, which lives in
 * the user's program, may link only parse.c.
 */
#ifndef TRACES_BASE_BASE_H
#define TRACES_BASE_BASE_H

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "traces/base/basics.h"

/* The body may remove the current item, and no other. */
#define TAILQ_FOREACH_SAFE(item, head, link)                                  \
    for (__typeof__(TAILQ_FIRST(head)) item = TAILQ_FIRST(head), item##_next; \
         (item) && (item##_next = TAILQ_NEXT(item, link), true); (item) = item##_next)

/* Takes each item off the list before the body sees it. */
#define TAILQ_DRAIN(item, head, link)                                            \
    for (__typeof__(TAILQ_FIRST(head)) item; ((item) = TAILQ_FIRST(head)) && ({  \
                                                 TAILQ_REMOVE(head, item, link); \
                                                 true;                           \
                                             });)

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

enum { EXIT_PASS = 0, EXIT_PROGRAMS_FAILED = 1, EXIT_TOOL_ERROR = 2 };

/*
 * Both write one message to standard error, with \xNN for whatever a terminal would not show. It
 * may go on in lines that begin with two spaces. die() then exits with EXIT_TOOL_ERROR.
 */
void log_msg(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);

__attribute__((returns_nonnull)) void *xzalloc(size_t bytes); /* zeroed */
__attribute__((returns_nonnull)) void *xrealloc(void *memory, size_t bytes);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) PRINTF_LIKE(1);

/* Appends to an allocated string, which may start as NULL. */
void str_appendf(char **text, const char *format, ...) PRINTF_LIKE(2);

#define NEW(type) ((type *)xzalloc(sizeof(type)))

/* Appends to an array that starts as NULL. Its capacity is `count` rounded up to a power of two. */
#define APPEND(array, count, ...)                                                                  \
    do {                                                                                           \
        if (!((count) & ((count)-1)))                                                              \
            (array) = xrealloc(array, sizeof(__typeof__(*(array))) * MAX(1, 2 * (size_t)(count))); \
        (array)[(count)++] = __VA_ARGS__;                                                          \
    } while (0)

#endif
