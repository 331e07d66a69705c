/*
 * A script is a run's calls as steps, in their order and with their times. Each thread is an actor,
 * and each actor has one more step for the time at which it was last known to make no call.
 *
 * The script of a recording ends soon after its failure, and only its last steps are timed: what
 * decides a race is seldom far back.
 */
#ifndef SIM_REPLAY_SCRIPT_H
#define SIM_REPLAY_SCRIPT_H

#include "sim/replay/run_summary.h"

#define NO_STEP SIZE_MAX

struct step {
    uint32_t host, thread;
    uint32_t kind;   /* of the call; 0: the actor's last step */
    uint32_t queue;  /* of a post or a completion: see step_queue(); else 0 */
    uint64_t result; /* see call_result(); with the wr_id, if that is no address */
    uint64_t serial; /* of a post */
    uint64_t index;  /* of a send, in its queue */
    uint64_t event, true_ns;
    uint64_t time_ns;    /* in the script, where no two steps are very close or very far apart */
    uint64_t began_ns;   /* of a call that may block, where that is recorded; else 0 */
    uint64_t polled_ns;  /* of a send: the latest time at which its CQE can have come */
    uint64_t arrived_ns; /* the same for its message */
    bool was_awaited;    /* a completion after empty polls, or a send that had such a one */
    size_t next;         /* the actor's next step */
};

struct actor {
    uint32_t host, thread, process;
    size_t first, last;
};

struct script {
    struct step *steps;
    size_t count, first_timed;
    struct actor *actors;
    size_t actor_count;
    struct map sends; /* by send_key(): the step, plus 1 */
    bool lacks_start; /* so an actor's first step is not its first call */
};

/* Turns the events of one run into steps. It starts zeroed. */
struct step_reader {
    struct map qps;    /* each one's ordinal on its host */
    struct map counts; /* of each host's QPs, and of each QP's sends */
};

/* False if the event is no step. The members that only a whole script gives are left 0. */
bool step_read(struct step_reader *reader, const struct event *event, struct step *step);
void step_reader_free(struct step_reader *reader);

/* Reads to a little past the event of that number. `summary` is of the same run, or NULL. */
void script_read(struct script *script, struct merge *merge, uint64_t last_event,
                 const struct run_summary *summary);
void script_free(struct script *script);

/* The step that posted this send, or NO_STEP. */
size_t script_find_send(const struct script *script, uint32_t host, uint32_t qp, uint64_t index);

#endif
