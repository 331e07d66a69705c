#include "sim/core/feedback.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "traces/symbols.h"

enum {
    /* These bound the memory and the time that a very long run costs the search. */
    MAX_ORDERS = 1 << 14,
    MAX_MADE_CHOICES = 1 << 16,
    /* QPs share orders in so many groups, so that a thousand QPs do not make everything new. */
    QP_GROUPS = 8,
};

/* Each sort of order hashes from a key of its own. */
enum { OF_CALLS = 1, OF_ADDRESSES, OF_THREADS, OF_REQUESTS, OF_BACKLOG };

struct thread_history {
    uint64_t last_call, calls, calls_at_last_new;
};

struct host_history {
    uint64_t last_call, last_requests[2];
    uint64_t backlog; /* requests that have set out for it since its last call */
    uint32_t last_thread, last_qp;
};

/* What is kept beside an order until the run ends. */
struct order_source {
    const struct thread_history *thread; /* or NULL */
};

struct feedback_collector {
    struct feedback out;
    struct stacks *stacks;
    struct order_source *sources; /* by order */
    size_t source_count;
    struct map order_numbers, site_numbers; /* from 1 */
    struct map threads, last_addresses;
    struct rc_qps qps;
    struct thread_history **thread_list;
    size_t thread_count;
    struct host_history *hosts;

    /* The delay whose lead is being measured. */
    uint32_t delayed_host;
    uint64_t delay_start_ns, delay_end_ns, last_packet_ns;
};

struct feedback_collector *feedback_collector_new(struct stacks *stacks, uint32_t host_count)
{
    struct feedback_collector *collector = NEW(struct feedback_collector);

    collector->stacks = stacks;
    collector->hosts = xzalloc(host_count * sizeof(*collector->hosts));
    collector->out.host_count = host_count;
    collector->out.leads_ns = xzalloc(host_count * sizeof(*collector->out.leads_ns));
    return collector;
}

static void free_arrays(struct feedback *feedback)
{
    free(feedback->orders);
    free(feedback->choices);
    free(feedback->sites);
    free(feedback->leads_ns);
}

void feedback_collector_free(struct feedback_collector *collector)
{
    if (!collector)
        return;
    free_arrays(&collector->out);
    map_clear(&collector->order_numbers);
    map_clear(&collector->site_numbers);
    map_clear(&collector->threads);
    map_clear(&collector->last_addresses);
    map_clear(&collector->qps.ordinals);
    for (size_t i = 0; i < collector->thread_count; i++)
        free(collector->thread_list[i]);
    free(collector->thread_list);
    free(collector->sources);
    free(collector->hosts);
    free(collector);
}

static void add_order(struct feedback_collector *collector, uint64_t key, const struct event *event,
                      struct thread_history *thread)
{
    struct feedback *out = &collector->out;
    struct moment moment = {event->time_ns, event->host, collector->hosts[event->host - 1].last_qp};
    uintptr_t number = (uintptr_t)map_get(&collector->order_numbers, key);

    if (number) {
        struct order *order = &out->orders[number - 1];
        uint64_t others = order->count++; /* reservoir sampling, of all but the first */
        uint64_t slot = others < ORDER_MOMENTS ? others : 1 + hash64(key, others) % others;

        if (slot < ORDER_MOMENTS)
            order->moments[slot] = moment;
        return;
    }
    if (out->order_count == MAX_ORDERS)
        return;

    struct order order = {key, 1, .moments = {moment}};

    if (thread) {
        order.rarity = thread->calls - thread->calls_at_last_new;
        thread->calls_at_last_new = thread->calls;
    }
    APPEND(out->orders, out->order_count, order);
    APPEND(collector->sources, collector->source_count, (struct order_source){thread});
    map_put(&collector->order_numbers, key, (void *)out->order_count);
}

static uint64_t size_class(uint64_t value)
{
    return value ? 64 - (uint64_t)__builtin_clzll(value) : 0;
}

static uint64_t qp_group(uint64_t qpn)
{
    return hash64(0, qpn) % QP_GROUPS;
}

static bool is_cm_error(uint64_t type)
{
    return type == RDMA_CM_EVENT_ADDR_ERROR || type == RDMA_CM_EVENT_ROUTE_ERROR ||
           type == RDMA_CM_EVENT_CONNECT_ERROR || type == RDMA_CM_EVENT_UNREACHABLE ||
           type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_DEVICE_REMOVAL;
}

static bool has_failed(const struct event *event)
{
    if (event->kind == EVENT_ibv_poll_cq)
        return AS(ibv_poll_cq, event)->status != IBV_WC_SUCCESS;
    if (event->kind == EVENT_rdma_get_cm_event)
        return is_cm_error(AS(rdma_get_cm_event, event)->event);
    return event_error(event);
}

/* What tells two calls from one site apart, if the program has taken another path to them. */
static uint64_t variant_of(const struct event *event)
{
    const struct ibv_post_send_fields *post = AS(ibv_post_send, event);
    const struct ibv_poll_cq_fields *poll = AS(ibv_poll_cq, event);

    switch (event->kind) {
    case EVENT_ibv_post_send:
        return hash64(hash64(post->opcode, post->flags),
                      size_class(post->length) * QP_GROUPS + qp_group(post->qpn));
    case EVENT_ibv_poll_cq:
        return hash64(hash64(poll->opcode, poll->status),
                      size_class(poll->length) * QP_GROUPS + qp_group(poll->qpn));
    case EVENT_rdma_get_cm_event:
        return AS(rdma_get_cm_event, event)->event;
    case EVENT_ibv_get_async_event:
        return AS(ibv_get_async_event, event)->event;
    default:
        return event_error(event);
    }
}

static void add_site(struct feedback_collector *collector, uint64_t key, const struct event *event)
{
    struct feedback *out = &collector->out;
    uintptr_t number = (uintptr_t)map_get(&collector->site_numbers, key);

    if (!number) {
        const struct stack *stack = stack_at(collector->stacks, event->stack);
        uint64_t offset = stack && stack->count ? frame_offset(stack->frames[0]) : 0;

        APPEND(out->sites, out->site_count,
               (struct call_site){key, offset, event->kind, event->stack});
        map_put(&collector->site_numbers, key, (void *)(number = out->site_count));
    }
    out->sites[number - 1].failed |= has_failed(event);
}

static struct thread_history *history_of(struct feedback_collector *collector,
                                         const struct event *event)
{
    uint64_t key = thread_key(event->host, event->thread);
    struct thread_history *thread = map_get(&collector->threads, key);

    if (!thread) {
        map_put(&collector->threads, key, thread = NEW(struct thread_history));
        APPEND(collector->thread_list, collector->thread_count, thread);
    }
    return thread;
}

uint32_t rc_qps_follow(struct rc_qps *qps, const struct event *event)
{
    if (event->kind == EVENT_ibv_create_qp && !event_error(event)) {
        uint64_t count_key = thread_key(event->host, UINT32_MAX); /* which is no QP's number */
        uintptr_t ordinal = (uintptr_t)map_get(&qps->ordinals, count_key) + 1;

        map_put(&qps->ordinals, count_key, (void *)ordinal);
        map_put(&qps->ordinals, thread_key(event->host, AS(ibv_create_qp, event)->qpn),
                AS(ibv_create_qp, event)->type == IBV_QPT_RC ? (void *)ordinal : NULL);
    }
    if (event->kind != EVENT_ibv_post_send)
        return 0;
    return (uint32_t)(uintptr_t)map_get(&qps->ordinals,
                                        thread_key(event->host, AS(ibv_post_send, event)->qpn));
}

/* A ring shows its wrap by an address that goes back. */
static void add_address(struct feedback_collector *collector, uint64_t call,
                        const struct event *event, struct thread_history *thread)
{
    const struct ibv_post_send_fields *post = AS(ibv_post_send, event);
    uintptr_t address = post->remote_addr ?: post->addr;

    if (address < (uintptr_t)map_get(&collector->last_addresses, call))
        add_order(collector, hash64(OF_ADDRESSES, call), event, thread);
    map_put(&collector->last_addresses, call, (void *)address);
}

static void add_call(struct feedback_collector *collector, const struct event *event)
{
    struct host_history *host = &collector->hosts[event->host - 1];
    struct thread_history *thread = history_of(collector, event);
    uint64_t site = hash64(stack_hash(collector->stacks, event->stack), event->kind);
    uint64_t call = hash64(hash64(site, event->host), variant_of(event));

    if (event->kind < CALL_KINDS)
        add_site(collector, site, event);
    host->last_qp = rc_qps_follow(&collector->qps, event) ?: host->last_qp;
    thread->calls++;
    add_order(collector, hash64(hash64(OF_CALLS, thread->last_call), call), event, thread);
    if (event->kind == EVENT_ibv_post_send)
        add_address(collector, call, event, thread);
    if (host->last_thread && host->last_thread != event->thread)
        add_order(collector, hash64(hash64(OF_THREADS, host->last_call), call), event, NULL);
    if (host->backlog > 1)
        add_order(collector, hash64(hash64(OF_BACKLOG, site), size_class(host->backlog)), event,
                  NULL);
    thread->last_call = host->last_call = call;
    host->last_thread = event->thread;
    host->backlog = 0;
}

static void add_packet(struct feedback_collector *collector, const struct event *event)
{
    const struct packet_fields *packet = AS(packet, event);

    if (!packet->to || packet->to > collector->out.host_count || !packet->length)
        return;

    struct host_history *to = &collector->hosts[packet->to - 1];
    uint64_t request = hash64(thread_key(event->host, packet->to),
                              size_class(packet->length) * QP_GROUPS + qp_group(packet->qpn));
    uint64_t earlier = hash64(to->last_requests[0], to->last_requests[1]);

    add_order(collector, hash64(hash64(OF_REQUESTS, earlier), request), event, NULL);
    to->last_requests[0] = to->last_requests[1];
    to->last_requests[1] = request;
    to->backlog++;
    collector->last_packet_ns = event->time_ns;
}

/* A lead counts if all was quiet for the second half of the delay, and nothing else was delayed. */
static void end_lead(struct feedback_collector *collector)
{
    uint64_t lead_ns =
        MAX(collector->last_packet_ns, collector->delay_start_ns + 1) - collector->delay_start_ns;
    uint64_t *longest_ns = &collector->out.leads_ns[collector->delayed_host - 1];

    if (lead_ns < (collector->delay_end_ns - collector->delay_start_ns) / 2)
        *longest_ns = MAX(*longest_ns, lead_ns);
    collector->delayed_host = 0;
}

static void add_choice(struct feedback_collector *collector, const struct event *event)
{
    struct made_choice made = {.value = AS(choice, event)->value, .time_ns = event->time_ns};
    struct errbuf err;
    bool known = choice_name_read(event->text, &made.name, &err);

    assert(known);
    snprintf(made.text, sizeof(made.text), "%s", event->text);
    if (collector->out.choice_count < MAX_MADE_CHOICES)
        APPEND(collector->out.choices, collector->out.choice_count, made);

    const struct choice_kind *kind = &choice_kinds[made.name.kind];
    bool stops_thread = kind->owner == OF_THREAD || made.name.kind == CHOICE_PAUSE;
    bool alone = event->time_ns >= collector->delay_end_ns;

    collector->delayed_host = stops_thread && kind->is_time && alone ? event->host : 0;
    collector->delay_start_ns = event->time_ns;
    if (kind->is_time)
        collector->delay_end_ns = MAX(collector->delay_end_ns, event->time_ns + made.value);
}

void feedback_add_event(struct feedback_collector *collector, const struct event *event)
{
    if (!event->host || event->host > collector->out.host_count)
        return;
    if (collector->delayed_host && event->time_ns >= collector->delay_end_ns)
        end_lead(collector);
    if (event->kind == EVENT_choice)
        add_choice(collector, event);
    else if (event->kind == EVENT_packet)
        add_packet(collector, event);
    else if (event->thread && (event->kind < CALL_KINDS || event->kind == EVENT_output))
        add_call(collector, event);
}

enum { PARTS = 5 };

/* The file is the struct, whose pointers mean nothing there, and then its arrays. */
static ssize_t list_parts(struct feedback *feedback, struct iovec parts[PARTS])
{
    size_t bytes = 0;

    parts[0] = (struct iovec){feedback, sizeof(*feedback)};
    parts[1] = (struct iovec){feedback->orders, feedback->order_count * sizeof(struct order)};
    parts[2] =
        (struct iovec){feedback->choices, feedback->choice_count * sizeof(struct made_choice)};
    parts[3] = (struct iovec){feedback->sites, feedback->site_count * sizeof(struct call_site)};
    parts[4] = (struct iovec){feedback->leads_ns, feedback->host_count * sizeof(uint64_t)};
    for (size_t i = 0; i < PARTS; i++)
        bytes += parts[i].iov_len;
    return (ssize_t)bytes;
}

void feedback_write(struct feedback_collector *collector, int fd, bool with_names)
{
    struct feedback *out = &collector->out;
    struct iovec parts[PARTS];

    for (size_t i = 0; i < out->order_count; i++) {
        struct order *order = &out->orders[i];

        if (collector->sources[i].thread)
            order->rarity = MIN(order->rarity, collector->sources[i].thread->calls / order->count);
    }
    for (size_t i = 0; with_names && i < out->site_count; i++)
        snprintf(out->sites[i].name, SITE_NAME_BYTES, "%s",
                 stack_site(collector->stacks, out->sites[i].stack) ?: "");

    ssize_t bytes = list_parts(out, parts);

    if (pwritev(fd, parts, PARTS, 0) != bytes)
        die("cannot pass a run's feedback to the search: %s", strerror(errno));
}

struct feedback *feedback_read(int fd)
{
    struct feedback head;
    struct iovec parts[PARTS];

    if (pread(fd, &head, sizeof(head), 0) != sizeof(head))
        die("a run gave no feedback");

    struct feedback *feedback = memcpy(NEW(struct feedback), &head, sizeof(head));

    feedback->orders = xzalloc(head.order_count * sizeof(*head.orders));
    feedback->choices = xzalloc(head.choice_count * sizeof(*head.choices));
    feedback->sites = xzalloc(head.site_count * sizeof(*head.sites));
    feedback->leads_ns = xzalloc(head.host_count * sizeof(*head.leads_ns));

    ssize_t bytes = list_parts(feedback, parts);

    parts[0].iov_base = &head;
    if (preadv(fd, parts, PARTS, 0) != bytes)
        die("cannot read a run's feedback: %s", strerror(errno));
    for (size_t i = 0; i < feedback->choice_count; i++)
        choice_name_read(feedback->choices[i].text, &feedback->choices[i].name,
                         &(struct errbuf){0});
    return feedback;
}

void feedback_free(struct feedback *feedback)
{
    if (feedback)
        free_arrays(feedback);
    free(feedback);
}
