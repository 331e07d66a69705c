/* Simulated hosts in the likeness of those that a recording shows: their commands and devices. */
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "sim/cli/cli.h"
#include "traces/names.h"

enum { MOST_ARGUMENTS = 4096, MOST_NAMES = 8, SOFT_ROCE_VENDOR = 0xffffff };

static struct likeness {
    char **arguments, *names[MOST_NAMES], *device_name, *pkeys;
    size_t argument_count, name_count;
    struct device_fields device;
    struct port_fields port;
    const char *gids[MAX_GIDS];
    uint64_t memlock;
    bool listens, described; /* only the first device and port that a host shows are copied */
} * likenesses;

static size_t host_count;

static void add_name(struct likeness *host, const char *name, size_t length)
{
    if (length && host->name_count < MOST_NAMES)
        host->names[host->name_count++] = xasprintf("%.*s", (int)length, name);
}

static void add_gid(struct likeness *host, const struct gid_fields *gid, const char *text)
{
    static const char *const kinds[][2] = {
        {"ipv6-v1", "ipv6-v2"}, {"ipv4-v1", "ipv4-v2"}, {"link-v1", "link-v2"}};
    bool ipv4 = strncmp(text, "::ffff:", 7) == 0;

    if (gid->index >= MAX_GIDS || host->gids[gid->index])
        return;
    host->gids[gid->index] =
        kinds[ipv4 ? 1 : 2 * (strncmp(text, "fe80:", 5) == 0)][gid->version == 2];
    if (ipv4)
        add_name(host, text + 7, strlen(text + 7));
}

static void learn(struct likeness *host, const struct event *event)
{
    const char *text = event->text ?: "";

    host->listens |= event->kind == EVENT_rdma_listen;
    host->described |=
        event->kind == EVENT_ibv_open_device || (event->kind == EVENT_port && host->port.port);
    if (event->kind == EVENT_argument && AS(argument, event)->index == host->argument_count &&
        host->argument_count < MOST_ARGUMENTS) {
        APPEND(host->arguments, host->argument_count, xasprintf("%s", text));
    } else if (event->kind == EVENT_machine) {
        add_name(host, text, strlen(text));
        add_name(host, text, strcspn(text, "."));
    } else if (event->kind == EVENT_memlock) {
        host->memlock = AS(memlock, event)->bytes;
    } else if (host->described) {
        return;
    } else if (event->kind == EVENT_device && !host->device_name) {
        host->device = *AS(device, event);
        host->device_name = xasprintf("%s", text);
    } else if (event->kind == EVENT_port) {
        host->port = *AS(port, event);
    } else if (event->kind == EVENT_gid) {
        add_gid(host, AS(gid, event), text);
    } else if (event->kind == EVENT_pkey && AS(pkey, event)->index < MAX_PKEYS) {
        str_appendf(&host->pkeys, "%s0x%" PRIx64, host->pkeys ? "," : "", AS(pkey, event)->pkey);
    }
}

size_t likeness_learn(struct merge *merge)
{
    for (const struct event *event; (event = merge_next(merge));) {
        if (event->host > MAX_HOSTS)
            die("the recording has more than %d hosts", MAX_HOSTS);
        while (host_count < event->host)
            APPEND(likenesses, host_count, (struct likeness){.memlock = UINT64_MAX});
        if (event->host)
            learn(&likenesses[event->host - 1], event);
    }
    return host_count;
}

/* Of several that share a machine, the first is meant, since servers come first. */
static size_t host_named(const char *text, size_t *length)
{
    static const char *const own[] = {"localhost", "127.0.0.1"};
    size_t found = 0;

    *length = 0;
    for (size_t host = 1; host <= host_count; host++) {
        const struct likeness *it = &likenesses[host - 1];

        for (size_t i = 0; i < it->name_count + COUNT(own); i++) {
            const char *name = i < it->name_count ? it->names[i] : own[i - it->name_count];
            int next = strncmp(text, name, strlen(name)) == 0 ? text[strlen(name)] : '.';

            if (strlen(name) > *length && !isalnum((unsigned char)next) &&
                !(next && strchr("._-/", next))) {
                *length = strlen(name);
                found = host;
            }
        }
    }
    return found;
}

static char *with_simulated_addresses(const char *argument)
{
    char *out = xasprintf("%s", "");

    for (const char *at = argument; *at;) {
        size_t length = 0;
        size_t host = at == argument || strchr("=:,@ ", at[-1]) ||
                              (at == argument + 2 && *argument == '-') ||
                              (at - argument > 2 && !strncmp(at - 2, "//", 2))
                          ? host_named(at, &length)
                          : 0;

        if (host)
            str_appendf(&out, "198.18.%zu.%zu", host >> 8, host & 0xff);
        else
            str_appendf(&out, "%c", *at);
        at += length ?: 1;
    }
    return out;
}

bool likeness_names_a_host(size_t host)
{
    const struct likeness *it = &likenesses[host - 1];
    bool names = false;

    for (size_t i = 1; i < it->argument_count && !it->listens; i++) {
        char *changed = with_simulated_addresses(it->arguments[i]);

        names |= strcmp(changed, it->arguments[i]) != 0;
        free(changed);
    }
    return names;
}

void likeness_forget(void)
{
    host_count = 0;
}

char **likeness_commands(void)
{
    char **words = NULL;
    size_t count = 0;

    for (const struct likeness *it = likenesses; it < likenesses + host_count; it++) {
        if (!it->argument_count)
            die("the recording lacks the command of host%td; give all the commands after --",
                it - likenesses + 1);
        if (it > likenesses)
            APPEND(words, count, ":::");
        for (size_t i = 0; i < it->argument_count; i++)
            APPEND(words, count, i ? with_simulated_addresses(it->arguments[i]) : it->arguments[i]);
    }
    APPEND(words, count, NULL);
    return words;
}

/* What the simulator cannot copy, such as a larger limit than its own, stays as the profile has it.
 */
static PRINTF_LIKE(4) void copy_setting(struct options *options, size_t host, const char *key,
                                        const char *format, ...)
{
    char value[256], trial[sizeof(value)];
    struct host_setup setup, usual;
    struct errbuf err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    setup_from_profile(&setup, options->profile, &err);
    memcpy(&usual, &setup, sizeof(usual));
    /* The one is a copy of the other's bytes, padding included. */
    if (setup_set(&setup, key, memcpy(trial, value, sizeof(trial)), &err) &&
        memcmp(&setup, &usual, sizeof(setup)) != 0) // NOLINT(bugprone-suspicious-memory-*)
        take_plan_line(options, "set", xasprintf("host%zu.%s=%s", host, key, value), &err);
}

static void copy_host(struct options *options, size_t host)
{
    const struct likeness *it = &likenesses[host - 1];
    size_t used = MAX_GIDS;
    char *gids = NULL;

    while (used && !it->gids[used - 1])
        used--;
    for (size_t i = 0; i < used; i++)
        str_appendf(&gids, "%s%s", i ? "," : "", it->gids[i] ?: "empty");
    copy_setting(options, host, "device", "%s", it->device_name);
    copy_setting(options, host, "mtu", "%" PRIu64, it->port.mtu);
    copy_setting(options, host, "gids", "%s", gids ?: "empty");
    copy_setting(options, host, "pkeys", "%s", it->pkeys ?: "0xffff");
    if (it->memlock != UINT64_MAX)
        copy_setting(options, host, "memlock", "%" PRIu64, it->memlock);
    if (it->device.link == LINK_IB && it->port.needs_grh)
        copy_setting(options, host, "grh_required", "on");
#define COPY_LIMIT(name) copy_setting(options, host, #name, "%" PRIu64, it->device.name)
    COPY_LIMIT(max_qp);
    COPY_LIMIT(max_qp_wr);
    COPY_LIMIT(max_sge);
    COPY_LIMIT(max_cqe);
    COPY_LIMIT(max_srq_wr);
    copy_setting(options, host, "max_qp_rd_atom", "%" PRIu64, it->device.max_rd_atom);
    free(gids);
}

void likeness_shape(struct options *options)
{
    const struct likeness *first = likenesses;
    struct errbuf err;

    while (first < likenesses + host_count && !first->device_name)
        first++;
    if (first == likenesses + host_count) {
        log_msg("the recording shows no device, so the hosts have the default profile");
        return;
    }

    bool soft =
        first->device.vendor == SOFT_ROCE_VENDOR || strncmp(first->device_name, "rxe", 3) == 0;

    take_plan_line(options, "profile", xasprintf("%s", soft ? "rxe" : value_name("link", first->device.link) ?: "roce"), &err);
    for (size_t host = 1; host <= host_count; host++)
        if (likenesses[host - 1].device_name)
            copy_host(options, host);
}
