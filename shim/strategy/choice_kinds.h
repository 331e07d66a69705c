/* The kinds of choice: what correct hardware, and a busy operating system, are free to vary. */
#ifndef SHIM_STRATEGY_CHOICE_KINDS_H
#define SHIM_STRATEGY_CHOICE_KINDS_H

#include <stdbool.h>

enum choice_owner { OF_HOST, OF_THREAD, OF_QP };

/* clang-format off */
/*
 * The name, whose choice it is, whether its value is a time, and what happened, with the value for
 * %s. The names are released. The order feeds the seeds' hashes, so new kinds go at the end.
 */
#define CHOICE_KINDS(X) \
    X(BEFORE, "before", OF_THREAD, true, "was delayed for %s before") \
    X(AFTER, "after", OF_THREAD, true, "was delayed for %s after") \
    X(STALL, "stall", OF_THREAD, true, "and all others of its host were delayed for %s before") \
    X(FETCH, "fetch", OF_QP, true, "waited %s before it read and sent request") \
    X(SENT, "sent", OF_QP, true, "was %s late with the completion of request") \
    X(RECEIVED, "received", OF_QP, true, "was %s late with the completion of receive") \
    X(PLACE, "place", OF_QP, true, "was %s late with part of the data of incoming write") \
    X(NOTIFY, "notify", OF_QP, true, "was %s late with completion event") \
    X(START, "start", OF_HOST, true, "started %s late") \
    X(PAUSE, "pause", OF_HOST, true, "let a thread wait %s for the CPU, at wake-up") \
    X(NEXT, "next", OF_HOST, false, "had %s of the ready threads passed over, at timeslice") \
    X(SLICE, "slice", OF_HOST, true, "had a thread's timeslice end after %s, at timeslice") \
    X(WAKE, "wake", OF_HOST, false, "had %s of a futex's waiters passed over, at wake-up") \
    X(WIRE, "wire", OF_HOST, true, "had the wire delay, for %s, its RDMA packet") \
    X(CM, "cm", OF_HOST, true, "was %s late with its connection-manager message") \
    X(IP, "ip", OF_HOST, true, "was %s late with its TCP or UDP segment") \
    X(LOSS, "loss", OF_HOST, false, "lost %s packet, its RC packet") \
    X(FLAP, "flap", OF_HOST, true, "lost its link for %s, at its RC packet") \
    X(READ, "read", OF_QP, true, "let later requests pass, for %s, incoming READ") \
    X(TEAR, "tear", OF_QP, true, "fetched some cache lines %s after the others, for incoming READ") \
    X(LINES, "lines", OF_QP, false, "first fetched the cache lines with the bit mask %s, for incoming READ") \
    X(ATOMIC, "atomic", OF_QP, true, "stored the result %s after it had read the word, for incoming atomic") \
    X(WRITE, "write", OF_QP, true, "paused for %s in the middle of incoming WRITE") \
    X(PAGE, "page", OF_QP, true, "waited %s for the host to resolve page fault")

enum choice {
#define X(id, ...) CHOICE_##id,
    CHOICE_KINDS(X)
#undef X
    CHOICES
};
/* clang-format on */

extern const struct choice_kind {
    const char *name;
    enum choice_owner owner;
    bool is_time;
    const char *words;
} choice_kinds[CHOICES];

#endif
