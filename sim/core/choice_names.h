/*
 * The kinds of free choice, and their names: host1.wire.3, host1.qp2.fetch.5 or
 * host1.t1.before.ibv_post_recv.4. A last part of * stands for every occasion.
 */
#ifndef SIM_CORE_CHOICE_NAMES_H
#define SIM_CORE_CHOICE_NAMES_H

#include "shim/abi/points.h"
#include "traces/base/map.h"
#include "traces/base/parse.h"

enum choice_owner { OF_HOST, OF_THREAD, OF_QP };

/* clang-format off */
/* Name, whose it is, whether its value is a time, and what happened, with the value for %s. */
#define CHOICE_KINDS(X) \
    X(BEFORE, "before", OF_THREAD, true, "stood still for %s before") \
    X(AFTER, "after", OF_THREAD, true, "stood still for %s after") \
    X(STALL, "stall", OF_THREAD, true, "and all others of its host stood still for %s before") \
    X(FETCH, "fetch", OF_QP, true, "waited %s before it read and sent request") \
    X(SENT, "sent", OF_QP, true, "was %s late with the completion of request") \
    X(RECEIVED, "received", OF_QP, true, "was %s late with the completion of receive") \
    X(PLACE, "place", OF_QP, true, "was %s late with part of the data of incoming write") \
    X(NOTIFY, "notify", OF_QP, true, "was %s late with completion event") \
    X(START, "start", OF_HOST, true, "started %s late") \
    X(PAUSE, "pause", OF_HOST, true, "let a thread wait %s for the CPU, at wake-up") \
    X(NEXT, "next", OF_HOST, false, "had %s of the ready threads passed over, at turn") \
    X(SLICE, "slice", OF_HOST, true, "had a thread's turn end after %s, at turn") \
    X(WAKE, "wake", OF_HOST, false, "had %s of a futex's waiters passed over, at wake-up") \
    X(WIRE, "wire", OF_HOST, true, "had the wire hold up, for %s, its RDMA packet") \
    X(CM, "cm", OF_HOST, true, "was %s late with its connection-manager message") \
    X(IP, "ip", OF_HOST, true, "was %s late with its TCP or UDP segment") \
    X(LOSS, "loss", OF_HOST, false, "lost %s packet, its RC packet") \
    X(FLAP, "flap", OF_HOST, true, "lost its link for %s, at its RC packet")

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

struct choice_name {
    enum choice kind;
    uint32_t host, who; /* a thread or a QP, counted on its host from 1 */
    uint32_t point;
    uint64_t ordinal; /* 0: every one */
};

enum { CHOICE_TEXT_BYTES = 96 };

bool choice_name_read(const char *text, struct choice_name *name, struct errbuf *err);
void choice_name_write(struct choice_name name, char text[CHOICE_TEXT_BYTES]);
uint64_t choice_key(struct choice_name name);
const char *point_name(unsigned point);

/* Pinned answers. It starts zeroed, and a later answer to a name replaces an earlier one. */
struct forced_choices {
    struct forced_choice {
        struct choice_name name;
        uint64_t value;
        bool used;
    } * rows;
    size_t count;
    struct map by_key; /* to the index, plus 1 */
};

void forced_add(struct forced_choices *pins, struct choice_name name, uint64_t value);
struct forced_choice *forced_find(const struct forced_choices *pins,
                                  struct choice_name name); /* or NULL */

#endif
