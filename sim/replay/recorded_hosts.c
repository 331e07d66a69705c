#include "sim/replay/recorded_hosts.h"
#include "sim/fabric/profile.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>

#include "sim/core/config.h"
#include "traces/names.h"

enum {
    /* These two bound what a damaged trace can make us keep and compare. */
    MAX_ARGUMENTS = 4096,
    MAX_NAMES = 8,
    /* The vendor_id that rxe reports. */
    SOFT_ROCE_VENDOR = 0xffffff,
    /* Enough for a full GID table. */
    SETTING_VALUE_BYTES = 256,
};

#define IPV4_GID_PREFIX "::ffff:"

struct recorded_host {
    char **arguments;
    size_t argument_count;
    char *names[MAX_NAMES]; /* host names and IPv4 addresses */
    size_t name_count;
    uint64_t memlock; /* UINT64_MAX: unlimited */
    bool listens;

    char *device_name; /* NULL: it showed no device */
    struct device_fields device;
    struct port_fields port;
    const char *gids[MAX_GIDS]; /* as the setting gids= names their kinds; NULL: empty */
    char *pkeys;                /* as the setting pkeys= lists them */
    bool device_is_complete;    /* further events describe another device or port */
};

static void add_name(struct recorded_host *host, const char *name, size_t length)
{
    if (length && host->name_count < MAX_NAMES)
        host->names[host->name_count++] = xasprintf("%.*s", (int)length, name);
}

static void add_gid(struct recorded_host *host, const struct gid_fields *gid, const char *text)
{
    bool v2 = gid->version == 2;

    if (gid->index >= MAX_GIDS || host->gids[gid->index])
        return;
    if (starts_with(text, IPV4_GID_PREFIX)) {
        const char *address = text + strlen(IPV4_GID_PREFIX);

        host->gids[gid->index] = v2 ? "ipv4-v2" : "ipv4-v1";
        add_name(host, address, strlen(address));
    } else if (starts_with(text, "fe80:")) {
        host->gids[gid->index] = v2 ? "link-v2" : "link-v1";
    } else {
        host->gids[gid->index] = v2 ? "ipv6-v2" : "ipv6-v1";
    }
}

static void read_device_event(struct recorded_host *host, const struct event *event,
                              const char *text)
{
    if (event->kind == EVENT_ibv_open_device || (event->kind == EVENT_port && host->port.port))
        host->device_is_complete = true;
    if (host->device_is_complete)
        return;
    if (event->kind == EVENT_device && !host->device_name) {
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

static void read_event(struct recorded_host *host, const struct event *event)
{
    const char *text = event->text ?: "";

    if (event->kind == EVENT_argument && AS(argument, event)->index == host->argument_count &&
        host->argument_count < MAX_ARGUMENTS) {
        APPEND(host->arguments, host->argument_count, xasprintf("%s", text));
    } else if (event->kind == EVENT_machine) {
        add_name(host, text, strlen(text));
        add_name(host, text, strcspn(text, ".")); /* without its domain */
    } else if (event->kind == EVENT_memlock) {
        host->memlock = AS(memlock, event)->bytes;
    } else if (event->kind == EVENT_rdma_listen) {
        host->listens = true;
    } else {
        read_device_event(host, event, text);
    }
}

void recorded_hosts_read(struct recorded_hosts *hosts, struct merge *merge)
{
    *hosts = (struct recorded_hosts){0};
    for (const struct event *event; (event = merge_next(merge));) {
        if (event->host > MAX_HOSTS)
            die("the recording has more than %d hosts", MAX_HOSTS);
        while (hosts->count < event->host)
            APPEND(hosts->rows, hosts->count, (struct recorded_host){.memlock = UINT64_MAX});
        if (event->host)
            read_event(&hosts->rows[event->host - 1], event);
    }
}

void recorded_hosts_free(struct recorded_hosts *hosts)
{
    for (struct recorded_host *host = hosts->rows; host < hosts->rows + hosts->count; host++) {
        for (size_t i = 0; i < host->argument_count; i++)
            free(host->arguments[i]);
        for (size_t i = 0; i < host->name_count; i++)
            free(host->names[i]);
        free(host->arguments);
        free(host->device_name);
        free(host->pkeys);
    }
    free(hosts->rows);
}

/* Whether the text begins with the whole name, and not with a longer name or a path. */
static bool starts_with_name(const char *text, const char *name)
{
    if (!starts_with(text, name))
        return false;

    unsigned char next = (unsigned char)text[strlen(name)];

    return !next || (!isalnum(next) && !strchr("._-/", next));
}

/*
 * The host with the longest name that the text begins with, or 0. Of several hosts on one machine
 * it gives the first, since servers come first.
 */
static size_t find_named_host(const struct recorded_hosts *hosts, const char *text, size_t *length)
{
    static const char *const loopback[] = {"localhost", "127.0.0.1"};
    size_t found = 0;

    *length = 0;
    for (size_t number = 1; number <= hosts->count; number++) {
        const struct recorded_host *host = &hosts->rows[number - 1];

        for (size_t i = 0; i < host->name_count + COUNT(loopback); i++) {
            const char *name =
                i < host->name_count ? host->names[i] : loopback[i - host->name_count];

            if (strlen(name) > *length && starts_with_name(text, name)) {
                *length = strlen(name);
                found = number;
            }
        }
    }
    return found;
}

/* As in NAME, -aNAME, --peer=NAME, user@NAME, one,NAME or tcp://NAME. */
static bool name_may_start(const char *argument, size_t at)
{
    return at == 0 || strchr("=:,@ ", argument[at - 1]) || (at == 2 && argument[0] == '-') ||
           (at > 2 && starts_with(argument + at - 2, "//"));
}

static char *with_simulated_addresses(const struct recorded_hosts *hosts, const char *argument)
{
    char *out = xasprintf("%s", "");

    for (size_t at = 0; argument[at];) {
        size_t length = 0;
        size_t host =
            name_may_start(argument, at) ? find_named_host(hosts, argument + at, &length) : 0;

        if (host)
            str_appendf(&out, "198.18.%zu.%zu", host >> 8, host & 0xff);
        else
            str_appendf(&out, "%c", argument[at]);
        at += length ?: 1;
    }
    return out;
}

bool recorded_host_is_client(const struct recorded_hosts *hosts, size_t host)
{
    assert(host >= 1 && host <= hosts->count);

    const struct recorded_host *row = &hosts->rows[host - 1];
    bool names_a_host = false;

    for (size_t i = 1; i < row->argument_count; i++) {
        char *changed = with_simulated_addresses(hosts, row->arguments[i]);

        names_a_host |= strcmp(changed, row->arguments[i]) != 0;
        free(changed);
    }
    return names_a_host && !row->listens;
}

char **recorded_hosts_commands(const struct recorded_hosts *hosts)
{
    char **words = NULL;
    size_t count = 0;

    for (size_t number = 1; number <= hosts->count; number++) {
        const struct recorded_host *host = &hosts->rows[number - 1];

        if (!host->argument_count)
            die("the recording lacks the command of host%zu; give all the commands after --",
                number);
        if (number > 1)
            APPEND(words, count, ":::");
        APPEND(words, count, xasprintf("%s", host->arguments[0]));
        for (size_t i = 1; i < host->argument_count; i++)
            APPEND(words, count, with_simulated_addresses(hosts, host->arguments[i]));
    }
    APPEND(words, count, NULL);
    return words;
}

const char *recorded_hosts_profile(const struct recorded_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++) {
        const struct recorded_host *host = &hosts->rows[i];

        if (!host->device_name)
            continue;
        if (host->device.vendor == SOFT_ROCE_VENDOR || starts_with(host->device_name, "rxe"))
            return "rxe";
        return value_name("link", host->device.link) ?: "roce";
    }
    return NULL;
}

struct setting_list {
    struct host_setup defaults; /* the profile's */
    size_t host;                /* whose settings are being added */
    char **settings;
    size_t count;
};

/* A value that the simulator cannot take, such as a limit above its own, stays the profile's. */
static PRINTF_LIKE(3) void add_if_different(struct setting_list *list, const char *key,
                                            const char *format, ...)
{
    char value[SETTING_VALUE_BYTES], scratch[sizeof(value)];
    struct host_setup setup;
    struct errbuf err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    memcpy(scratch, value, sizeof(scratch));        /* setup_set() takes its value apart */
    memcpy(&setup, &list->defaults, sizeof(setup)); /* with the padding, so memcmp() is sound */
    if (setup_set(&setup, key, scratch, &err) &&
        memcmp(&setup, &list->defaults, sizeof(setup)) != 0) // NOLINT(bugprone-suspicious-memory-*)
        APPEND(list->settings, list->count, xasprintf("host%zu.%s=%s", list->host, key, value));
}

static void add_host_settings(struct setting_list *list, const struct recorded_host *host)
{
    size_t gid_count = MAX_GIDS;
    char *gids = NULL;

    while (gid_count && !host->gids[gid_count - 1])
        gid_count--;
    for (size_t i = 0; i < gid_count; i++)
        str_appendf(&gids, "%s%s", i ? "," : "", host->gids[i] ?: "empty");
    add_if_different(list, "device", "%s", host->device_name);
    add_if_different(list, "mtu", "%" PRIu64, host->port.mtu);
    add_if_different(list, "gids", "%s", gids ?: "empty");
    add_if_different(list, "pkeys", "%s", host->pkeys ?: "0xffff");
    if (host->memlock != UINT64_MAX)
        add_if_different(list, "memlock", "%" PRIu64, host->memlock);
    if (host->device.link == LINK_IB && host->port.needs_grh)
        add_if_different(list, "grh_required", "on");
    add_if_different(list, "max_qp", "%" PRIu64, host->device.max_qp);
    add_if_different(list, "max_qp_wr", "%" PRIu64, host->device.max_qp_wr);
    add_if_different(list, "max_sge", "%" PRIu64, host->device.max_sge);
    add_if_different(list, "max_cqe", "%" PRIu64, host->device.max_cqe);
    add_if_different(list, "max_srq_wr", "%" PRIu64, host->device.max_srq_wr);
    add_if_different(list, "max_qp_rd_atom", "%" PRIu64, host->device.max_rd_atom);
    free(gids);
}

char **recorded_hosts_settings(const struct recorded_hosts *hosts, const char *profile)
{
    struct setting_list list = {0};
    struct errbuf err;

    if (!setup_from_profile(&list.defaults, profile, &err))
        die("%s", err.text);
    for (list.host = 1; list.host <= hosts->count; list.host++)
        if (hosts->rows[list.host - 1].device_name)
            add_host_settings(&list, &hosts->rows[list.host - 1]);
    APPEND(list.settings, list.count, NULL);
    return list.settings;
}
