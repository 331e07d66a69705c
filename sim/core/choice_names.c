#include "sim/core/choice_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "sim/core/code_points.h"
#include "traces/base/base.h"
#include "traces/rules/rule.h"

static const char *const owner_prefixes[] = {[OF_THREAD] = "t", [OF_QP] = "qp"};

const char *point_name(unsigned point)
{
    static const char *const names[POINTS] = {
#define X(name) [POINT_##name] = #name,
        LOCK_POINTS(X) SYSCALL_POINTS(X)
#undef X
    };

    if (point >= POINTS)
        return code_point_of(point)->name;
    return point < CALL_KINDS ? event_rows[point].name : names[point];
}

static bool read_point(const char *text, uint32_t *point, struct errbuf *err)
{
    const char *names[POINTS];
    size_t index = 0;

    if (strchr(text, '+'))
        return code_point_read(text, point, err);
    for (unsigned i = 0; i < POINTS; i++)
        names[i] = point_name(i);

    bool known = parse_name(text, NAME_TABLE(names), "call", &index, err);

    *point = (uint32_t)index;
    return known;
}

static bool has_number(const char *word, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncasecmp(word, prefix, length) == 0 && word[length] >= '0' && word[length] <= '9';
}

bool choice_name_read(const char *text, struct choice_name *name, struct errbuf *err)
{
    static const char *const forms[] = {"host1.KIND.3", "host1.t1.KIND.CALL.3", "host1.qp1.KIND.3"};
    char copy[CHOICE_TEXT_BYTES], *rest = copy, *words[6] = {NULL};
    size_t count = 0, kind = 0;
    uint64_t host = 0, who = 0;

    snprintf(copy, sizeof(copy), "%s", text);
    while (rest && count < COUNT(words))
        words[count++] = strsep(&rest, ".");
    if (count < 3 || !has_number(words[0], "host"))
        return set_error(err, "'%.80s' is not a choice's name, such as host1.qp1.fetch.3", text);

    enum choice_owner owner =
        has_number(words[1], "t") ? OF_THREAD : (has_number(words[1], "qp") ? OF_QP : OF_HOST);

    *name = (struct choice_name){0};
    if (!parse_host(words[0], &host, err) ||
        (owner &&
         !parse_number(words[1] + strlen(owner_prefixes[owner]), 1, UINT32_MAX, &who, err)) ||
        !parse_name(words[1 + (owner != OF_HOST)], NAME_TABLE(choice_kinds), "kind of choice",
                    &kind, err))
        return false;
    if (owner != choice_kinds[kind].owner ||
        count != 3U + (owner != OF_HOST) + (owner == OF_THREAD))
        return set_error(err, "the name of a '%s' choice has the form %s", choice_kinds[kind].name,
                         forms[choice_kinds[kind].owner]);
    *name = (struct choice_name){(enum choice)kind, (uint32_t)host, (uint32_t)who};
    return (owner != OF_THREAD || read_point(words[3], &name->point, err)) &&
           (strcmp(words[count - 1], "*") == 0 ||
            parse_number(words[count - 1], 1, INT64_MAX, &name->ordinal, err));
}

void choice_name_write(struct choice_name name, char text[CHOICE_TEXT_BYTES])
{
    const struct choice_kind *kind = &choice_kinds[name.kind];
    char who[16] = "", ordinal[24] = "*";

    if (kind->owner)
        snprintf(who, sizeof(who), "%s%u.", owner_prefixes[kind->owner], name.who);
    if (name.ordinal)
        snprintf(ordinal, sizeof(ordinal), "%" PRIu64, name.ordinal);
    snprintf(text, CHOICE_TEXT_BYTES, "host%u.%s%s.%s%s%s", name.host, who, kind->name,
             name.point ? point_name(name.point) : "", name.point ? "." : "", ordinal);
}

uint64_t choice_key(struct choice_name name)
{
    return hash64(hash64(thread_key(name.host, name.who), name.point * CHOICES + name.kind),
                  name.ordinal);
}

void forced_add(struct forced_choices *forced, struct choice_name name, uint64_t value)
{
    uintptr_t row = (uintptr_t)map_get(&forced->by_key, choice_key(name));

    if (row) {
        forced->rows[row - 1].value = value;
        return;
    }
    APPEND(forced->rows, forced->count, (struct forced_choice){name, value});
    map_put(&forced->by_key, choice_key(name), (void *)forced->count);
}

const struct forced_choice *forced_find(const struct forced_choices *forced,
                                        struct choice_name name)
{
    uintptr_t row = forced->count ? (uintptr_t)map_get(&forced->by_key, choice_key(name)) : 0;

    name.ordinal = 0;
    if (!row && forced->count)
        row = (uintptr_t)map_get(&forced->by_key, choice_key(name));
    return row ? &forced->rows[row - 1] : NULL;
}

void forced_clear(struct forced_choices *forced)
{
    map_clear(&forced->by_key);
    free(forced->rows);
    *forced = (struct forced_choices){0};
}
