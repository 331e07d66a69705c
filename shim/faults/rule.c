/* Reading a rule. */
#include "shim/faults/rule.h"

#include <string.h>

#include "traces/event.h"

#define BIT(key) (1U << (key))

const struct fault_kind fault_kinds[FAULTS] = {
#define X(id, ...) {__VA_ARGS__},
    FAULT_KINDS(X)
#undef X
};

static const unsigned keys_of_target[] = {
    [TARGET_WORK] =
        BIT(KEY_QP) | BIT(KEY_OP) | BIT(KEY_CALL) | BIT(KEY_SIZE) | BIT(KEY_WHEN) | BIT(KEY_P),
    [TARGET_HOST] = 0,
};

static bool read_host(char *text, struct rule *rule, struct problem *problem)
{
    text += strncasecmp(text, "host", 4) == 0 ? 4 : 0;
    return read_number(text, 1, MAX_HOSTS, &rule->host, problem);
}

static bool read_qp(char *text, struct rule *rule, struct problem *problem)
{
    return read_number(text, 1, UINT32_MAX, &rule->qp, problem);
}

static bool read_op(char *text, struct rule *rule, struct problem *problem)
{
    static const char *const names[] = {"send", "recv", "write", "read", "atomic"};
    unsigned allowed = rule->ops;

    rule->ops = 0;
    for (char *word; (word = strsep(&text, "|,"));) {
        size_t op;

        if (!read_word(word, WORDS(names), "op", &op, problem))
            return false;
        if (!(allowed & BIT(op)))
            return complain(problem, "%s cannot strike op=%s", fault_kinds[rule->fault].name, word);
        rule->ops |= BIT(op);
    }
    return true;
}

static bool read_call(char *text, struct rule *rule, struct problem *problem)
{
    static const char *const posts[EVENT_KINDS] = {
        [EVENT_ibv_post_send] = "ibv_post_send",
        [EVENT_ibv_post_recv] = "ibv_post_recv",
        [EVENT_ibv_post_srq_recv] = "ibv_post_srq_recv",
    };
    size_t call;

    if (!read_word(text, WORDS(posts), "posting call", &call, problem))
        return false;
    rule->call = call;
    return true;
}

static bool read_sizes(char *text, struct rule *rule, struct problem *problem)
{
    const char *max = split_at(text, "..");

    if (((*text || !max) && !read_size(text, &rule->size_min, problem)) ||
        (max && *max && !read_size(max, &rule->size_max, problem)))
        return false;
    if (!max)
        rule->size_max = rule->size_min;
    return rule->size_min <= rule->size_max ||
           complain(problem, "the size range %s..%s runs backwards", text, max);
}

static bool read_when(char *text, struct rule *rule, struct problem *problem)
{
    const char *step = split_at(text, "+"), *last = split_at(text, "..");

    if (!read_number(text, 1, INT64_MAX, &rule->first, problem) ||
        (last && *last && !read_number(last, rule->first, INT64_MAX, &rule->last, problem)) ||
        (step && *step && !read_number(step, 1, INT64_MAX, &rule->step, problem)))
        return false;
    if (!last && !step)
        rule->last = rule->first;
    return true;
}

static bool read_p(char *text, struct rule *rule, struct problem *problem)
{
    return read_chance(text, &rule->chance, problem);
}

static bool read_at(char *text, struct rule *rule, struct problem *problem)
{
    return read_time(text, &rule->at_ns, problem);
}

static bool read_for(char *text, struct rule *rule, struct problem *problem)
{
    return read_time(text, &rule->for_ns, problem);
}

static const struct {
    const char *name;
    bool (*read)(char *text, struct rule *, struct problem *); /* NULL: it takes no value */
} keys[RULE_KEYS] = {
    [KEY_HOST] = {"host", read_host},  [KEY_QP] = {"qp", read_qp},
    [KEY_OP] = {"op", read_op},        [KEY_CALL] = {"call", read_call},
    [KEY_SIZE] = {"size", read_sizes}, [KEY_WHEN] = {"when", read_when},
    [KEY_P] = {"p", read_p},           [KEY_AT] = {"at", read_at},
    [KEY_FOR] = {"for", read_for},     [KEY_OPTIONAL] = {"optional", NULL},
};

static unsigned keys_of(const struct fault_kind *kind)
{
    return keys_of_target[kind->target] | BIT(KEY_HOST) | BIT(KEY_AT) | BIT(KEY_OPTIONAL) |
           (kind->span == SPAN_NONE ? 0 : BIT(KEY_FOR));
}

static bool read_key(char *word, struct rule *rule, struct problem *problem)
{
    const struct fault_kind *kind = &fault_kinds[rule->fault];
    char *value = split_at(word, "=");
    size_t key;

    if (!read_word(word, WORDS(keys), "key", &key, problem))
        return false;
    if (!(keys_of(kind) & BIT(key)))
        return complain(problem, "%s takes no '%s'", kind->name, word);
    if (rule->given & BIT(key))
        return complain(problem, "'%s' is given twice", word);
    rule->given |= BIT(key);
    if (!keys[key].read)
        return !value || complain(problem, "'%s' takes no value", word);
    if (!value || !*value)
        return complain(problem, "'%s' needs a value, as in %s=VALUE", word, word);
    return keys[key].read(value, rule, problem) || complain_within(problem, "%s", word);
}

static bool read_rule(char *text, struct rule *rule, struct problem *problem)
{
    char *rest, *word = strtok_r(text, " \t\r\n", &rest);
    size_t fault;

    if (!word)
        return complain(problem, "it is empty");
    if (!read_word(word, WORDS(fault_kinds), "fault kind", &fault, problem))
        return false;
    rule->fault = (enum fault)fault;
    rule->ops = fault_kinds[fault].ops;
    while ((word = strtok_r(NULL, " \t\r\n", &rest)))
        if (!read_key(word, rule, problem))
            return false;
    return true;
}

bool rule_parse(const char *text, struct rule *rule, struct problem *problem)
{
    char copy[RULE_TEXT_BYTES];
    size_t length = strlen(text);

    if (length >= sizeof(copy))
        return complain(problem, "a rule may have at most %zu characters", sizeof(copy) - 1);
    *rule = (struct rule){.size_max = UINT64_MAX,
                          .first = 1,
                          .last = UINT64_MAX,
                          .step = 1,
                          .chance = SECOND,
                          .for_ns = NEVER};
    memcpy(rule->text, text, length + 1);
    memcpy(copy, text, length + 1);
    return read_rule(copy, rule, problem) || complain_within(problem, "in the rule '%s'", text);
}
