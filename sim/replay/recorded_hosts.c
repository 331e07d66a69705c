#include "sim/replay/recorded_hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#include "sim/core/config.h"

enum {
    /* Bounds what a damaged trace can make us keep and compare. */
    MAX_ARGUMENTS = 4096,
};

#define OWN_NETWORK "198.18."

/* The text may end in a port. */
static void add_address(struct recorded_host *host, const char *text)
{
    char *address = xasprintf("%.*s", (int)strcspn(text, ":"), text);
    struct in_addr binary;
    bool is_new =
        inet_pton(AF_INET, address, &binary) == 1 && binary.s_addr && !starts_with(address, "127.");

    for (size_t i = 0; i < host->address_count; i++)
        is_new &= strcmp(address, host->addresses[i]) != 0;
    if (is_new && host->address_count < MAX_RECORDED_NAMES)
        host->addresses[host->address_count++] = address;
    else
        free(address);
}

static void add_grant(struct grants *grants, const struct event *event)
{
    const struct ibv_create_qp_fields *qp = AS(ibv_create_qp, event);
    const struct ibv_create_cq_fields *cq = AS(ibv_create_cq, event);
    bool is_new = event->kind == EVENT_ibv_create_cq && grants->cq_count < MAX_GRANTS;

    if (event->kind == EVENT_ibv_create_qp && grants->qp_count < MAX_GRANTS)
        grants->qps[grants->qp_count++] = (struct ibv_qp_cap){
            (uint32_t)qp->max_send_wr, (uint32_t)qp->max_recv_wr, (uint32_t)qp->max_send_sge,
            (uint32_t)qp->max_recv_sge, (uint32_t)qp->max_inline};
    for (uint32_t i = 0; i < grants->cq_count; i++)
        is_new &= grants->cqs[i].asked != cq->asked;
    if (is_new)
        grants->cqs[grants->cq_count++] = (struct cq_grant){(uint32_t)cq->asked, (uint32_t)cq->cqe};
}

static void keep_first(char **kept, const char *text)
{
    *kept = *kept ?: xasprintf("%s", text);
}

static void read_event(struct recorded_host *host, const struct event *event)
{
    const char *text = event->text ?: "";

    if (event->kind == EVENT_argument && AS(argument, event)->index == host->argument_count &&
        host->argument_count < MAX_ARGUMENTS) {
        APPEND(host->arguments, host->argument_count, xasprintf("%s", text));
    } else if (event->kind == EVENT_variable && strchr(text, '=') && *text != '-' &&
               host->variable_count < MAX_ARGUMENTS) {
        APPEND(host->variables, host->variable_count, xasprintf("%s", text));
    } else if (event->kind == EVENT_machine) {
        keep_first(&host->machine, text);
    } else if (event->kind == EVENT_folder) {
        keep_first(&host->folder, text);
    } else if (event->kind == EVENT_process_exec) {
        keep_first(&host->program, text);
    } else if (event->kind == EVENT_forked) {
        host->is_forked = true;
    } else if (event->kind == EVENT_rdma_resolve_addr || event->kind == EVENT_rdma_connect) {
        host->connects = true;
        if (event->text)
            keep_first(&host->peer_address, text);
    } else if ((event->kind == EVENT_ibv_create_qp || event->kind == EVENT_ibv_create_cq) &&
               !event_error(event)) {
        add_grant(&host->grants, event);
    } else if (event->kind == EVENT_memlock) {
        host->memlock = AS(memlock, event)->bytes;
    } else if (event->kind == EVENT_rdma_listen) {
        host->listens = true;
        add_address(host, text);
    } else {
        if (event->kind == EVENT_gid && ipv4_of_gid(text))
            add_address(host, ipv4_of_gid(text));
        recorded_devices_add(&host->devices, event);
    }
}

static bool has_owner(const struct recorded_hosts *hosts, const char *address)
{
    size_t length;

    return recorded_host_named(hosts, address, &length);
}

/*
 * A server that no client has reached has opened no device, and so shows no address. It has those
 * of its machine's other processes, or else one that a client asked for and nobody has.
 */
static void infer_address(const struct recorded_hosts *hosts, struct recorded_host *host)
{
    const struct recorded_host *end = hosts->rows + hosts->count;

    for (const struct recorded_host *other = hosts->rows; other < end; other++)
        if (!host->address_count && other->address_count && host->machine &&
            strcmp(host->machine, other->machine ?: "") == 0)
            add_address(host, other->addresses[0]);
    for (const struct recorded_host *other = hosts->rows; other < end; other++)
        if (!host->address_count && host->listens && other->peer_address &&
            !has_owner(hosts, other->peer_address))
            add_address(host, other->peer_address);
}

/* The first host of a machine collects the devices, and then the others get them from it. */
static void share_devices(struct recorded_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        recorded_devices_join(&hosts->rows[recorded_host_machine(hosts, i + 1) - 1].devices,
                              &hosts->rows[i].devices);
    for (size_t i = 0; i < hosts->count; i++)
        recorded_devices_join(&hosts->rows[i].devices,
                              &hosts->rows[recorded_host_machine(hosts, i + 1) - 1].devices);
    for (size_t i = 0; i < hosts->count; i++)
        recorded_devices_complete(&hosts->rows[i].devices);
}

void recorded_hosts_read(struct recorded_hosts *hosts, struct merge *merge)
{
    *hosts = (struct recorded_hosts){.keeps_addresses = true};
    for (const struct event *event; (event = merge_next(merge));) {
        if (event->host > MAX_HOSTS)
            die("the recording has more than %d hosts", MAX_HOSTS);
        while (hosts->count < event->host)
            APPEND(hosts->rows, hosts->count, (struct recorded_host){.memlock = UINT64_MAX});
        if (!event->host)
            continue;

        struct recorded_host *host = &hosts->rows[event->host - 1];

        if (!host->program)
            host->began_ns = event->time_ns;
        read_event(host, event);
    }
    for (size_t i = 0; i < hosts->count; i++)
        infer_address(hosts, &hosts->rows[i]);
    share_devices(hosts);
}

void recorded_hosts_free(struct recorded_hosts *hosts)
{
    for (struct recorded_host *host = hosts->rows; host < hosts->rows + hosts->count; host++) {
        for (size_t i = 0; i < host->argument_count; i++)
            free(host->arguments[i]);
        for (size_t i = 0; i < host->variable_count; i++)
            free(host->variables[i]);
        for (size_t i = 0; i < host->address_count; i++)
            free(host->addresses[i]);
        free(host->variables);
        free(host->program);
        free(host->machine);
        free(host->folder);
        free(host->peer_address);
        free(host->arguments);
        recorded_devices_free(&host->devices);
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

size_t recorded_host_named(const struct recorded_hosts *hosts, const char *text, size_t *length)
{
    size_t found = 0;

    *length = 0;
    for (size_t number = 1; number <= hosts->count; number++) {
        const struct recorded_host *host = &hosts->rows[number - 1];
        const char *machine = host->machine ?: "";
        char *short_name = xasprintf("%.*s", (int)strcspn(machine, "."), machine);
        const char *const names[] = {machine, short_name, "localhost", "127.0.0.1"};

        for (size_t i = 0; i < COUNT(names) + host->address_count; i++) {
            const char *name = i < COUNT(names) ? names[i] : host->addresses[i - COUNT(names)];

            if (strlen(name) > *length && starts_with_name(text, name)) {
                *length = strlen(name);
                found = number;
            }
        }
        free(short_name);
    }
    return found;
}

bool is_simulators_address(const char *address)
{
    return starts_with(address, OWN_NETWORK);
}

/* What stands in the simulation for a name of the host. An address that it keeps stays as it is. */
static const char *kept_address(const struct recorded_hosts *hosts, size_t number, const char *name)
{
    const struct recorded_host *host = &hosts->rows[number - 1];
    const char *address = host->addresses[0];
    size_t length;

    for (size_t i = 0; i < host->address_count; i++)
        if (starts_with_name(name, host->addresses[i]))
            address = host->addresses[i];
    return hosts->keeps_addresses && address && !is_simulators_address(address) &&
                   recorded_host_named(hosts, address, &length) == number
               ? address
               : NULL;
}

/* Containers and fresh installations may share a name, but not an address too. */
static bool is_same_machine(const struct recorded_host *a, const struct recorded_host *b)
{
    bool shares_address = !a->address_count || !b->address_count;

    for (size_t i = 0; i < a->address_count; i++)
        for (size_t j = 0; j < b->address_count; j++)
            shares_address |= strcmp(a->addresses[i], b->addresses[j]) == 0;
    return a->machine && b->machine && strcmp(a->machine, b->machine) == 0 && shares_address;
}

size_t recorded_host_machine(const struct recorded_hosts *hosts, size_t host)
{
    for (size_t other = host - 1; other; other--)
        if (is_same_machine(&hosts->rows[other - 1], &hosts->rows[host - 1]))
            host = other;
    return host;
}

/* As in NAME, -aNAME, --peer=NAME, user@NAME, one,NAME or tcp://NAME. */
static bool name_may_start(const char *argument, size_t at)
{
    return at == 0 || strchr("=:,@ ", argument[at - 1]) || (at == 2 && argument[0] == '-') ||
           (at > 2 && starts_with(argument + at - 2, "//"));
}

static char *with_simulated_addresses(const struct recorded_hosts *hosts, const char *argument,
                                      bool *names_a_host)
{
    char *out = xasprintf("%s", "");

    for (size_t at = 0; argument[at];) {
        size_t length = 0;
        size_t host =
            name_may_start(argument, at) ? recorded_host_named(hosts, argument + at, &length) : 0;

        if (!host)
            str_appendf(&out, "%c", argument[at]);
        else if (kept_address(hosts, host, argument + at))
            str_appendf(&out, "%s", kept_address(hosts, host, argument + at));
        else
            str_appendf(&out, OWN_NETWORK "%zu.%zu", host >> 8, host & 0xff);
        *names_a_host |= host != 0;
        at += length ?: 1;
    }
    return out;
}

bool recorded_host_is_client(const struct recorded_hosts *hosts, size_t host)
{
    assert(host >= 1 && host <= hosts->count);

    const struct recorded_host *row = &hosts->rows[host - 1];
    bool is_client = row->connects;

    for (size_t i = 1; i < row->argument_count; i++)
        free(with_simulated_addresses(hosts, row->arguments[i], &is_client));
    for (size_t i = 0; i < row->variable_count; i++)
        free(with_simulated_addresses(hosts, row->variables[i], &is_client));
    return is_client && !row->listens;
}

static bool needs_its_folder(const struct recorded_host *host)
{
    const char *program = host->arguments[0];

    if (!host->folder || *program == '/' || !strchr(program, '/') || !access(program, X_OK))
        return false;

    char *path = xasprintf("%s/%s", host->folder, program);
    bool is_there = !access(path, X_OK);

    free(path);
    return is_there;
}

char **recorded_hosts_commands(const struct recorded_hosts *hosts)
{
    char **words = NULL;
    size_t count = 0;
    bool unused = false;

    for (size_t number = 1; number <= hosts->count; number++) {
        const struct recorded_host *host = &hosts->rows[number - 1];

        if (!host->argument_count)
            die("the recording lacks the command of host%zu; give all the commands after --",
                number);
        if (number > 1)
            APPEND(words, count, ":::");
        if (host->variable_count || needs_its_folder(host))
            APPEND(words, count, xasprintf("env"));
        if (needs_its_folder(host))
            APPEND(words, count, xasprintf("--chdir=%s", host->folder));
        for (size_t i = 0; i < host->variable_count; i++)
            APPEND(words, count, with_simulated_addresses(hosts, host->variables[i], &unused));
        APPEND(words, count, xasprintf("%s", host->arguments[0]));
        for (size_t i = 1; i < host->argument_count; i++)
            APPEND(words, count, with_simulated_addresses(hosts, host->arguments[i], &unused));
    }
    APPEND(words, count, NULL);
    return words;
}
