/*
 * Lines up the steps of a simulated run with those of a recording, as they come.
 *
 * A simulated thread plays one recorded actor. Its step is matched with the actor's next step of
 * the same kind and queue, which may be a few ahead. Where the recording lacks its start, a thread
 * joins the script at a post with the recorded serial.
 */
#ifndef SIM_REPLAY_FOLLOWER_H
#define SIM_REPLAY_FOLLOWER_H

#include "sim/replay/script.h"

/* For each actor of the recording, the simulated thread that is most like it, or 0. A new array. */
uint32_t *cast_threads(const struct script *recorded, const struct script *replayed);

struct player {
    uint32_t thread; /* 0: nobody plays the actor yet */
    size_t cursor;   /* the first step that has not come; NO_STEP: it has yet to join */
    size_t latest;   /* the step that it has just made, if that was the one at the cursor */
    unsigned passed; /* how many later steps have come before the one at the cursor */
    unsigned points; /* the scheduling points since its latest step */
};

struct follower {
    const struct script *script;
    struct player *players; /* by actor */
    uint8_t *matches;       /* by step: an enum step_match */
    struct map by_thread;
    struct map by_serial; /* the timed posts, where the script lacks its start */
};

enum step_match { STEP_MISSING, STEP_LIKE, STEP_SAME };

/* `cast` may be NULL. Threads that it lacks play the first free actor that begins alike. */
void follower_start(struct follower *follower, const struct script *script, const uint32_t *cast);
void follower_free(struct follower *follower);

/* The thread's player, or NULL. With the kind of its next call, it may get one now. */
struct player *follower_player(struct follower *follower, uint32_t host, uint32_t thread,
                               uint32_t kind);

/* The step that the player's next call of this kind will begin with, or NO_STEP. */
size_t follower_expects(const struct follower *follower, const struct player *player,
                        uint32_t kind);

/* Returns the recorded step that this one matches, or NO_STEP. */
size_t follower_take(struct follower *follower, const struct step *step);

/* How far a finished run has followed the recording. */
struct progress {
    uint64_t score;    /* of the timed steps, with more for those that came in order and alike */
    size_t parted;     /* the first timed step that did not; or the script's last */
    size_t last_alike; /* the run's own step that is the last to be as recorded */
    uint64_t lead_ns;  /* the run's time at the first timed step; 0: it did not come */
};

struct progress follow_run(const struct script *recorded, const struct script *replayed);

/* How many recorded calls the run has with the same success, whatever their threads and order. */
uint64_t count_shared_calls(const struct script *recorded, const struct script *replayed);

#endif
