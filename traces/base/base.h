/* Small things that every part of the command uses: macros, lists, and memory that cannot fail. */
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

/* One line on standard error. die() then exits with EXIT_TOOL_ERROR. */
void log_msg(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);

__attribute__((returns_nonnull)) void *xzalloc(size_t bytes); /* zeroed */
__attribute__((returns_nonnull)) void *xrealloc(void *memory, size_t bytes);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) PRINTF_LIKE(1);

/* Adds to a text that starts as NULL. */
void str_appendf(char **text, const char *format, ...) PRINTF_LIKE(2);

#define NEW(type) ((type *)xzalloc(sizeof(type)))

/* Appends to an array that starts as NULL, and keeps it a power of two long. */
#define APPEND(array, count, ...)                                                                  \
    do {                                                                                           \
        if (!((count) & ((count)-1)))                                                              \
            (array) = xrealloc(array, sizeof(__typeof__(*(array))) * MAX(1, 2 * (size_t)(count))); \
        (array)[(count)++] = __VA_ARGS__;                                                          \
    } while (0)

#endif
