#include "traces/rules/language.h"

#include <errno.h>
#include <string.h>

#include "traces/event.h"
#include "traces/names.h"

static const unsigned keys_of_target[] = {
    [TARGET_WR] = BIT(KEY_QP) | BIT(KEY_OP) | BIT(KEY_CALL) | BIT(KEY_SIZE) | BIT(KEY_WHEN) |
                  BIT(KEY_P) | KEYS_OF_PORT,
    [TARGET_CALL] = BIT(KEY_QP) | BIT(KEY_OP) | BIT(KEY_SIZE) | BIT(KEY_WHEN) | BIT(KEY_P),
    [TARGET_STEP] = BIT(KEY_WHEN) | BIT(KEY_P),
    [TARGET_PACKET] = BIT(KEY_TO) | BIT(KEY_SIZE) | BIT(KEY_WHEN) | BIT(KEY_P) | KEYS_OF_PORT,
    [TARGET_HOST] = 0,
};

static bool is_post(uint64_t call)
{
    return call == EVENT_ibv_post_send || call == EVENT_ibv_post_recv ||
           call == EVENT_ibv_post_srq_recv;
}

bool parse_host(const char *text, uint64_t *host, struct errbuf *err)
{
    return parse_number(text + (strncasecmp(text, "host", 4) == 0 ? 4 : 0), 1, MAX_HOSTS, host,
                        err);
}

static bool read_host(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_host(text, &rule->host, err);
}

static bool read_to(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_host(text, &rule->to, err);
}

/* By name, with or without its prefix, or by number. */
static bool read_named(const char *text, const char *type, const char *prefix, uint64_t *value,
                       struct errbuf *err)
{
    enum { MAX_VALUES = EHWPOISON + 1 }; /* the last errno of Linux, and past every status */
    const char *names[MAX_VALUES] = {NULL};
    size_t index = 0;

    for (size_t i = 1; i < MAX_VALUES; i++)
        names[i] = value_name(type, i);
    if (text[0] >= '0' && text[0] <= '9')
        return parse_number(text, 1, MAX_VALUES - 1, value, err) &&
               (names[*value] || set_error(err, "there is no %s %s", type, text));
    text += strncasecmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;

    bool known = parse_name(text, NAME_TABLE(names), type, &index, err);

    *value = index;
    return known;
}

static bool read_errno(char *text, struct rule *rule, struct errbuf *err)
{
    return read_named(text, "errno", "", &rule->outcome, err);
}

static bool read_status(char *text, struct rule *rule, struct errbuf *err)
{
    return read_named(text, "status", "IBV_WC_", &rule->outcome, err);
}

static bool read_by(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_time(text, &rule->by_ns, err);
}

static bool read_qp(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_number(text, 1, UINT32_MAX, &rule->qp, err);
}

static bool read_op(char *text, struct rule *rule, struct errbuf *err)
{
    static const char *const names[] = {[OP_SEND] = "send",
                                        [OP_RECV] = "recv",
                                        [OP_WRITE] = "write",
                                        [OP_READ] = "read",
                                        [OP_ATOMIC] = "atomic"};
    unsigned allowed = rule->ops ?: OPS_DATA;

    rule->ops = 0;
    for (char *word; (word = strsep(&text, "|,"));) {
        size_t op;

        if (!parse_name(word, NAME_TABLE(names), "op", &op, err))
            return false;
        if (!(allowed & BIT(op)))
            return set_error(err, "%s does not apply to op=%s", fault_kinds[rule->fault].name,
                             word);
        rule->ops |= BIT(op);
    }
    return true;
}

static bool read_call(char *text, struct rule *rule, struct errbuf *err)
{
    const char *names[EVENT_KINDS] = {NULL};
    size_t call;

    /* A call with no errno cannot fail, except ibv_poll_cq, which returns a negative number. */
    for (call = 1; call < CALL_KINDS; call++)
        if (rule->fault == FAULT_FAIL_CALL ? call == EVENT_ibv_poll_cq || event_has_errno(call)
                                           : is_post(call))
            names[call] = event_rows[call].name;
    if (!parse_name(text, NAME_TABLE(names),
                    rule->fault == FAULT_FAIL_CALL ? "call" : "posting call", &call, err))
        return false;
    rule->call = call;
    return true;
}

static bool read_sizes(char *text, struct rule *rule, struct errbuf *err)
{
    const char *max = split_at(text, "..");

    if (((*text || !max) && !parse_size(text, &rule->size_min, err)) ||
        (max && *max && !parse_size(max, &rule->size_max, err)))
        return false;
    if (!max)
        rule->size_max = rule->size_min;
    return rule->size_min <= rule->size_max ||
           set_error(err, "the size range %s..%s runs backwards", text, max);
}

static bool read_when(char *text, struct rule *rule, struct errbuf *err)
{
    const char *step = split_at(text, "+"), *last = split_at(text, "..");

    if (!parse_number(text, 1, INT64_MAX, &rule->first, err) ||
        (last && *last && !parse_number(last, rule->first, INT64_MAX, &rule->last, err)) ||
        (step && *step && !parse_number(step, 1, INT64_MAX, &rule->step, err)))
        return false;
    if (!last && !step)
        rule->last = rule->first;
    return true;
}

static bool read_p(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_probability(text, &rule->chance, err);
}

static bool read_at(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_time(text, &rule->at_ns, err);
}

static bool read_for(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_time(text, &rule->for_ns, err);
}

static bool read_device(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_number(text, 1, MAX_RULE_PORTS, &rule->device, err) ||
           prefix_error(err, "a host's devices are counted from 1");
}

static bool read_port(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_number(text, 1, MAX_RULE_PORTS, &rule->port, err);
}

static bool read_direction(char *text, struct rule *rule, struct errbuf *err)
{
    static const char *const names[] = {
        [DIRECTION_BOTH] = "both", [DIRECTION_OUT] = "out", [DIRECTION_IN] = "in"};
    size_t index = 0;
    bool good = parse_name(text, NAME_TABLE(names), "direction", &index, err);

    rule->direction = (enum direction)index;
    return good;
}

static bool read_speed(char *text, struct rule *rule, struct errbuf *err)
{
    return parse_speed(text, &rule->megabits, err) &&
           (rule->megabits || set_error(err, "%s is less than 1Mb/s", text));
}

static const struct {
    const char *name;
    bool (*read)(char *text, struct rule *, struct errbuf *); /* NULL: it takes no value */
} keys[RULE_KEYS] = {
    [KEY_HOST] = {"host", read_host},
    [KEY_QP] = {"qp", read_qp},
    [KEY_OP] = {"op", read_op},
    [KEY_CALL] = {"call", read_call},
    [KEY_SIZE] = {"size", read_sizes},
    [KEY_WHEN] = {"when", read_when},
    [KEY_P] = {"p", read_p},
    [KEY_AT] = {"at", read_at},
    [KEY_FOR] = {"for", read_for},
    [KEY_TO] = {"to", read_to},
    [KEY_BY] = {"by", read_by},
    [KEY_ERRNO] = {"errno", read_errno},
    [KEY_STATUS] = {"status", read_status},
    [KEY_OPTIONAL] = {"optional", NULL},
    [KEY_DEVICE] = {"device", read_device},
    [KEY_PORT] = {"port", read_port},
    [KEY_DIRECTION] = {"direction", read_direction},
    [KEY_SPEED] = {"speed", read_speed},
};

static unsigned allowed_keys(const struct fault_kind *kind)
{
    return keys_of_target[kind->target] | kind->needs | kind->takes | BIT(KEY_HOST) | BIT(KEY_AT) |
           BIT(KEY_OPTIONAL) | (kind->span == SPAN_NONE ? 0 : BIT(KEY_FOR));
}

static bool read_key(char *word, struct rule *rule, struct errbuf *err)
{
    const struct fault_kind *kind = &fault_kinds[rule->fault];
    char *value = split_at(word, "=");
    size_t key;

    if (!parse_name(word, NAME_TABLE(keys), "key", &key, err))
        return false;
    if (!(allowed_keys(kind) & BIT(key)))
        return set_error(err, "%s takes no '%s'", kind->name, word);
    if (rule->given & BIT(key))
        return set_error(err, "'%s' is given twice", word);
    rule->given |= BIT(key);
    if (!keys[key].read)
        return !value || set_error(err, "'%s' takes no value", word);
    if (!value || !*value)
        return set_error(err, "'%s' needs a value, as in %s=VALUE", word, word);
    return keys[key].read(value, rule, err) || prefix_error(err, "%s", word);
}

static bool read_rule(char *text, struct rule *rule, struct errbuf *err)
{
    char *rest, *word = strtok_r(text, " \t\r\n", &rest);
    size_t fault;

    if (!word)
        return set_error(err, "it is empty");
    if (!parse_name(word, NAME_TABLE(fault_kinds), "fault kind", &fault, err))
        return false;
    rule->fault = (enum fault)fault;
    rule->ops = fault_kinds[fault].ops;
    while ((word = strtok_r(NULL, " \t\r\n", &rest)))
        if (!read_key(word, rule, err))
            return false;

    unsigned missing = fault_kinds[fault].needs & ~rule->given;

    if (missing)
        return set_error(err, "%s needs %s=", fault_kinds[fault].name,
                         keys[__builtin_ctz(missing)].name);
    if (fault == FAULT_FAIL_CALL && !is_post(rule->call) &&
        rule->given & (BIT(KEY_QP) | BIT(KEY_OP) | BIT(KEY_SIZE)))
        return set_error(err, "qp=, op= and size= select work requests, and that call posts none");
    if (rule->direction && !rule->host)
        return set_error(err, "direction= is seen from one host, so it needs host=");
    return true;
}

bool rule_parse(const char *text, struct rule *rule, struct errbuf *err)
{
    char copy[RULE_TEXT_BYTES];
    size_t length = strlen(text);

    if (length >= sizeof(copy))
        return set_error(err, "a rule may have at most %zu characters", sizeof(copy) - 1);
    *rule = (struct rule){.size_max = UINT64_MAX,
                          .first = 1,
                          .last = UINT64_MAX,
                          .step = 1,
                          .chance = PROBABILITY_ONE,
                          .for_ns = NEVER};
    memcpy(rule->text, text, length + 1);
    memcpy(copy, text, length + 1);
    return read_rule(copy, rule, err) || prefix_error(err, "in the rule '%s'", text);
}

bool rules_parse(char *text, struct rule rules[MAX_RULES], size_t *count, struct errbuf *err)
{
    for (char *one; (one = strsep(&text, ";"));) {
        if (!*(one = trim(one)))
            continue;
        if (*count == MAX_RULES)
            return set_error(err, "a run may have at most %d rules", MAX_RULES);
        if (!rule_parse(one, &rules[(*count)++], err))
            return false;
    }
    return true;
}

/*
 * On a real device, late bytes are made in the process that posts the WR. A sender can shorten its
 * own RDMA WRITE, but it cannot reach the peer's receive buffer, or deliver the rest later.
 */
static bool check_sender_side(const struct rule *rule, struct errbuf *err)
{
    if (fault_kinds[rule->fault].late == LATE_NONE)
        return true;
    if (rule->ops & BIT(OP_SEND))
        return set_error(err, "on a real device it needs op=recv, read, atomic or write; for a "
                              "send, select the peer's receive");
    return !(rule->ops & BIT(OP_WRITE) && rule_has_key(rule, KEY_FOR)) ||
           set_error(err, "on a real device, a write's bytes cannot arrive late; leave out for=");
}

bool rule_works_on(const struct rule *rule, enum backend backend, struct errbuf *err)
{
    const struct fault_kind *kind = &fault_kinds[rule->fault];

    if (!(kind->backends & BIT(backend)))
        set_error(err, "%s does not work with %s%s; it does with rdmasim run --backend sim",
                  kind->name, backend == BACKEND_BARE ? "a bare " : "--backend ",
                  backend_names[backend]);
    else if (backend != BACKEND_SIM && rule->given & KEYS_OF_PORT)
        set_error(err, "device= and port= work only with rdmasim run --backend sim");
    else if (backend == BACKEND_SIM || check_sender_side(rule, err))
        return true;
    return prefix_error(err, "in the rule '%s'", rule->text);
}
