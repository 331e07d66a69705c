/*
 * The names of choices, as plans and traces write them, and the table of forced values.
 *
 * A name is the host, the thread or QP if the choice is one's own, the kind, the call for a
 * thread's choice, and which occurrence it is: host1.wire.3, host1.qp2.fetch.5 or
 * host1.t1.before.ibv_post_recv.4. A last part of * stands for every occurrence. Names are
 * released, and do not depend on addresses or on time.
 */
#ifndef SIM_CORE_CHOICE_NAMES_H
#define SIM_CORE_CHOICE_NAMES_H

#include "shim/abi/points.h"
#include "shim/strategy/choice_kinds.h"
#include "traces/base/map.h"
#include "traces/base/parse.h"

struct choice_name {
    enum choice kind;
    uint32_t host;
    uint32_t who;     /* a thread or a QP, counted on its host from 1; or 0 */
    uint32_t point;   /* the scheduling point of a thread's choice; or 0 */
    uint64_t ordinal; /* from 1; 0: every occurrence */
};

enum { CHOICE_TEXT_BYTES = 96 };

bool choice_name_read(const char *text, struct choice_name *name, struct errbuf *err);
void choice_name_write(struct choice_name name, char text[CHOICE_TEXT_BYTES]);
uint64_t choice_key(struct choice_name name); /* a hash of the whole name */
const char *point_name(unsigned point);

struct forced_choice {
    struct choice_name name;
    uint64_t value;
};

/* It starts zeroed. */
struct forced_choices {
    struct forced_choice *rows;
    size_t count;
    struct map by_key; /* to the row's index, plus 1 */
};

/* A later value for a name replaces an earlier one. */
void forced_add(struct forced_choices *forced, struct choice_name name, uint64_t value);

/* The row for this occurrence, or else the one for every occurrence, or NULL. */
const struct forced_choice *forced_find(const struct forced_choices *forced,
                                        struct choice_name name);
void forced_clear(struct forced_choices *forced);

#endif
