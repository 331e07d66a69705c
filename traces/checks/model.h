/*
 * What the checks know of a run, from its events alone. Events are not trusted, and a trace may
 * lack any of them: every look-up can give NULL, and what is unknown is never held against a
 * program.
 */
#ifndef TRACES_CHECKS_MODEL_H
#define TRACES_CHECKS_MODEL_H

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <rdma/rdma_cma.h>

#include "traces/checks/checks.h"
#include "traces/names.h"

enum { MOST_PORTS = 16, MOST_GIDS = 256, MOST_PKEYS = 32, MOST_PIECES = 64, GRH_ROOM = 40 };

struct seen_gid {
    uint64_t index, version, reaches;
    char *text;
};

struct seen_port {
    struct seen_device *device;
    struct port_fields is; /* `port` is 0 until it has been described */
    struct seen_gid *gids;
    size_t gid_count;
    uint64_t pkeys[MOST_PKEYS];
};

struct seen_device {
    TAILQ_ENTRY(seen_device) link;
    struct seen_host *host;
    char *name;
    struct device_fields is;
    struct seen_port ports[MOST_PORTS];
    uint64_t live[OBJ_TYPES];
};

struct seen_fault {
    struct place at;
    uint64_t rule;
    char kind[32];
};

struct seen_host {
    TAILQ_ENTRY(seen_host) link;
    uint32_t number, qps_created;
    struct map qps, keys; /* the latest with each number */
    struct seen_fault on_path, on_call, on_completion;
    struct place last_exit;
};

struct seen_process {
    TAILQ_ENTRY(seen_process) link;
    uint32_t number;
    struct seen_host *host;
    struct map contexts, things;
    uint64_t memlock, pinned;
    uint64_t references; /* from its things, living or remembered */
    bool sanitizer_spoke, retired;
    struct place ended;
    struct failure {
        struct finding *finding;
        uint64_t aim;
    } failures[CALL_KINDS]; /* the latest of each call that nothing has made good */
    struct finding *cm_failure;
    size_t failure_count;
};

struct piece {
    uint64_t addr, length, lkey;
};

struct seen_thread {
    TAILQ_ENTRY(seen_thread) link;
    uint32_t number;
    struct seen_host *host;
    struct seen_process *process;
    struct piece *pieces; /* of the post that is to come */
    size_t piece_count;
    struct place failed; /* its latest failure, until it makes a call from elsewhere */
    uint32_t failed_call;
    uint32_t call, context; /* that it has begun, and not returned from */
    uint64_t object;
    struct place waits_at;
    struct waiting_fields waiting;
};

/* A verbs or rdma_cm object. A destroyed one is remembered for a while. */
struct seen {
    TAILQ_ENTRY(seen) link;
    enum object_type type;
    struct seen_process *process;
    struct seen_device *device;
    uint32_t context;
    uint64_t id, pd;
    struct place created, destroyed;
    bool abandoned;          /* it went with its process or its device */
    uint64_t fetched, acked; /* asynchronous or CM events */
    struct place last_fetched;
    const char *last_event;
};

struct seen_work {
    TAILQ_ENTRY(seen_work) link;
    struct place posted, touched;
    struct ibv_post_send_fields is;
    uint64_t index, message; /* on its queue, and among those that take a receive */
    bool receive, signalled, failed, after_error;
    size_t piece_count;
    struct piece pieces[];
};

struct seen_queue {
    TAILQ_HEAD(seen_works, seen_work)
    works; /* whose completion, or a later one, is not yet polled */
    uint64_t length, signalled, posted, size;
    struct place last_posted, discarded;
};

struct seen_address {
    uint64_t port, sgid_index, dlid;
    char dgid[48];          /* empty: no GRH */
    struct seen_host *host; /* that has it, once known */
};

struct seen_mr { /* or window */
    struct seen it;
    struct ibv_reg_mr_fields is;
    struct piece gone; /* the part that was unmapped */
    struct place unmapped, bound, invalidated;
    bool was_posted;
};

struct seen_ah {
    struct seen it;
    struct seen_address address;
};

struct seen_cq {
    struct seen it;
    uint64_t size, channel;
    uint64_t events_fetched, events_acked;
    struct place armed, notified, polled;
    bool solicited_only;
    struct cq_state_fields state; /* at a stall */
};

struct seen_srq {
    struct seen it;
    struct seen_queue receives;
    uint64_t max_sge;
};

struct seen_qp {
    struct seen it;
    uint32_t ordinal;
    struct ibv_create_qp_fields caps;
    struct ibv_modify_qp_fields attr; /* as set so far */
    struct seen_address address;
    struct seen_queue sends, receives;
    struct place initialised, ready, started, stopped, reset; /* INIT, RTR, RTS, ERR and RESET */
    struct place broke, cm_call; /* the first: when the device put it into ERR */
    uint64_t messages_sent, messages_received;
    bool proven; /* some request has succeeded since RTS */
    bool last_wqe_seen, failed_receiving, awaits_answer;
    struct message_sent *sent;                      /* the latest, for setup.completed */
    struct seen_work *last_sent, *last_datagram_in; /* copies */
    struct seen_fault fault;
    struct finding *failure, *flush_note, *awaited;
    uint64_t flushes, futile_rounds, last_futile_post;
    struct place error_polled;
    struct retry_fields retry; /* `index` is 0 unless it is retrying */
    struct place retry_began;
    char last_loss[80];
};

struct seen_id {
    struct seen it;
    char address[64]; /* its own if it listens, and else its peer's */
    uint64_t space, asked_port;
    bool route_resolved;
    struct place bound, resolving, listening, connecting, requested, accepted, rejected;
};

TAILQ_HEAD(seen_list, seen);

extern struct model {
    struct check_setup setup;
    struct place here; /* the event at hand, and whose it is */
    const struct event *event;
    struct seen_host *host;
    struct seen_process *process;
    struct seen_thread *thread;
    TAILQ_HEAD(, seen_host) hosts;
    TAILQ_HEAD(, seen_device) devices;
    TAILQ_HEAD(, seen_process) processes;
    TAILQ_HEAD(, seen_thread) threads;
    struct seen_list live[OBJ_TYPES], dead[OBJ_TYPES];
    size_t dead_count[OBJ_TYPES];
    struct map by_number;
    struct seen_fault last_on_path;
    struct finding *unheard; /* the latest connect that found no listener, and its port */
    uint64_t unheard_port, retrying;
    struct place failed;
    bool has_iwarp, watch_was_cut;
    bool has_gaps; /* so posts and completions cannot be counted */
    char *stall_lines;
    struct wait_line {
        struct place at;
        size_t end; /* in stall_lines */
    } * waits;
    size_t wait_count, threads_waiting, qps_listed;
} model;

#define FIELDS(name) AS(name, model.event)
#define EACH_THING(type, name, kind)                                              \
    for (struct seen_##type *name = (void *)TAILQ_FIRST(&model.live[kind]); name; \
         name = (void *)TAILQ_NEXT((struct seen *)name, link))
#define EACH_WORK(work, queue) \
    for (struct seen_work *work = TAILQ_FIRST(&(queue)->works); work; work = TAILQ_NEXT(work, link))

typedef void event_reader(void);

/* model.c */
void model_open(struct check_setup setup);
void model_enter(const struct event *event, uint64_t number);
void model_close(void);
event_reader on_thread_exit;
void process_retire(void); /* the event's: it is forgotten once its things are */
struct seen_host *host_numbered(uint64_t number); /* made if need be */
struct seen_thread *thread_numbered(const struct seen_host *host, uint64_t number);
void *thing_create(enum object_type type, uint64_t id,
                   size_t bytes); /* on the event's open device */
void *thing_in(const struct seen_process *process, uint32_t context, enum object_type type,
               uint64_t id);
void *thing_named(enum object_type type, uint64_t id); /* the same; it may be destroyed */
void *sibling(const struct seen *of, enum object_type type, uint64_t id);
void thing_destroy(struct seen *thing);
struct seen_qp *qp_on(const struct seen_host *host, uint64_t qpn);
struct seen_qp *qp_named(uint64_t qpn); /* by a call or by the device */

/* devices.c */
event_reader on_device, on_port, on_gid, on_pkey, on_open_device;
struct seen_device *device_here(void);
struct seen_port *port_of(struct seen_device *device, uint64_t number);
const struct seen_gid *gid_at(const struct seen_port *port, uint64_t index);
const struct seen_gid *gid_named(const struct seen_port *port, const char *text, uint64_t version);
struct seen_port *port_addressed(const struct seen_device *from, const struct seen_address *address,
                                 const struct seen_host *host /* or NULL */);
struct seen_qp *qp_addressed(const struct seen_device *from, struct seen_address *address,
                             uint64_t qpn);
struct seen_qp *peer_of(struct seen_qp *qp);
struct seen_port *port_used_by(const struct seen_qp *qp);
void device_free(struct seen_device *device);

/* objects.c: the lives of objects, by the calls that succeeded. */
event_reader on_alloc_pd, on_reg_mr, on_alloc_mw, on_create_ah, on_create_channel, on_create_cq,
    on_resize_cq, on_create_srq, on_modify_srq, on_create_qp, on_modify_qp, on_destroy, on_arm,
    on_cq_event, on_ack_cq_events, on_async_event, on_process_end, on_close_device;
void end_host_processes(void); /* for a real run, where only the end of a command is seen */
enum object_type destroyed_by(uint32_t call); /* OBJ_TYPES: it destroys none */
struct seen_address address_given(uint64_t port, uint64_t sgid_index, uint64_t dlid);

/* queues.c: posted work and its completions. */
event_reader on_sge, on_post_send, on_bind_mw, on_post_receive, on_poll, on_work_failed,
    on_qp_failed, on_packet, on_packet_lost, on_retry;
void queue_clear(struct seen_queue *queue);
struct seen_queue *receives_of(struct seen_qp *qp); /* its own, or its SRQ's */
struct seen_work *work_numbered(struct seen_queue *queue, uint64_t index, uint64_t wr_id);
bool work_fetches(const struct seen_work *work);
bool work_takes_receive(const struct seen_work *work);
bool work_is_send(const struct seen_work *work);
void stop_retrying(struct seen_qp *qp);

/* words.c: each text lasts for the next dozen calls. */
const char *phrase(const char *format, ...) PRINTF_LIKE(1);
const char *qp_text(const struct seen_qp *qp);       /* "qp 2 (0x212)" */
const char *peer_text(const struct seen_qp *qp);     /* the same, with its host */
const char *work_text(const struct seen_work *work); /* "RDMA WRITE of 8 bytes" */
const char *time_text(uint64_t ns);
const char *thing_text(const struct seen *thing);
const char *access_text(uint64_t access);
const char *counted(uint64_t count, const char *noun);
const char *gid_kind_text(const struct seen_gid *gid);

/* faults.c */
event_reader on_fault;
void blame_fault(struct finding *finding, const struct seen_fault *fault);
const struct seen_fault *fault_between(const struct seen_host *a, const struct seen_host *b);

/* why_call.c, why_modify.c, why_address.c, why_cm.c. Those that give a bool may find no reason. */
event_reader on_failed_call, on_good_call;
void process_progressed(struct seen_process *process);
bool over_limit(struct finding *finding, const char *field, uint64_t value, const char *limit_name,
                uint64_t limit);
void doubt(struct finding *finding, enum suspicion most); /* which may be NULL */
bool why_port(struct finding *finding, const char *field, const struct seen_device *device,
              uint64_t port);
bool why_gid_index(struct finding *finding, const struct seen_port *port, uint64_t index);
bool why_modify(struct finding *finding);
bool why_address(struct finding *finding, struct seen_device *device,
                 const struct seen_address *address);
bool why_unreachable(struct finding *finding, struct seen_device *device,
                     const struct seen_address *address);
bool why_cm_call(struct finding *finding);
event_reader on_create_id, on_cm_step, on_cm_event, on_ack_cm_event;

/* why_work.c, why_silence.c and why_key.c */
void work_failed(struct seen_qp *qp, struct seen_work *work, uint64_t status,
                 const char *device_says);
void work_flushed(struct seen_qp *qp, const struct seen_work *work);
void work_stuck(struct seen_qp *qp, bool for_ever);
void why_no_receive(struct finding *finding, struct seen_qp *qp, const struct seen_work *work);
bool why_silence(struct finding *finding, struct seen_qp *qp, const struct seen_work *work);
void datagram_lost(struct seen_qp *qp, const struct seen_work *work, const char *device_says);
void check_first_send(struct seen_qp *qp, const struct seen_work *work);
bool why_local_keys(struct finding *finding, const struct seen *owner,
                    const struct seen_work *work);
uint64_t remote_rights(const struct seen_work *work);
bool why_remote_key(struct finding *finding, const struct seen_qp *peer,
                    const struct seen_work *work);

/* misuse.c and memory_misuse.c */
event_reader on_freed_use, on_cq_overrun, on_buffer_touched, on_buffer_changed, on_unmapped,
    on_orphan_dma, on_overtaken;
void check_alive(const struct seen *thing);
void check_send(struct seen_qp *qp, const struct seen_work *work);
void check_received(struct seen_qp *qp, const struct seen_work *work);
void check_mapped(const struct seen *owner, const struct seen_work *work);
void check_deregistration(const struct seen_mr *mr);
void check_discard(struct seen_qp *qp, const char *verb);
void check_leaks(const struct seen_process *process);
void report_overrun(const struct seen_cq *cq, uint64_t size, bool flushing, struct seen_qp *qp);

/* simulator.c */
event_reader on_unsupported, on_stray_write, on_rule_unfired;

/* hangs.c */
event_reader on_call_begun, on_waiting, on_cq_state, on_qp_state, on_stalled;
void find_hang_causes(bool proved);

#endif
