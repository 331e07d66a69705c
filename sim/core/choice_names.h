/*
 * The kinds of free choice, and their names: host1.wire.3, host1.qp2.fetch.5 or
 * host1.t1.before.ibv_post_recv.4. A last part of * stands for every occasion.
 */
#ifndef SIM_CORE_CHOICE_NAMES_H
#define SIM_CORE_CHOICE_NAMES_H

#include "shim/abi/points.h"
#include "shim/strategy/choice_kinds.h"
#include "traces/base/map.h"
#include "traces/base/parse.h"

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
