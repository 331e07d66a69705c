#include "sim/rdma/history.h"

enum {
    /* Each access is compared with all that are kept. A full history forgets its older half. */
    MAX_ACCESSES_KEPT = 2048,
    WORD_BYTES = 8,
    /* A poll may read a header of two words, or one word at each end of a message. */
    MIN_DATA_WORDS = 3,
    /* Data is read with small gaps. A vector load is known only by its first two words. */
    MAX_GAP_BYTES = WORD_BYTES,
    VECTOR_BYTES = 2 * WORD_BYTES,
    MAX_VECTOR_GAP_BYTES = 64 - VECTOR_BYTES,
};

static uint64_t words_in(uint64_t start, uint64_t end)
{
    return start < end ? (end - 1) / WORD_BYTES - start / WORD_BYTES + 1 : 0;
}

bool is_one_word(uint64_t start, uint64_t end)
{
    return words_in(start, end) <= 1;
}

/* Adds bytes to the run, or starts a new one. Returns whether it is now too long for a flag. */
static bool extend(struct shared_run *run, uint64_t start, uint64_t end)
{
    uint64_t gap = end - start >= VECTOR_BYTES ? MAX_VECTOR_GAP_BYTES : MAX_GAP_BYTES;

    if (!run->words || start > run->end + gap || end + gap < run->start) {
        *run = (struct shared_run){start, end, words_in(start, end)};
    } else {
        run->words += words_in(start, MIN(end, run->start / WORD_BYTES * WORD_BYTES)) +
                      words_in(MAX(start, round_up(run->end, WORD_BYTES)), end);
        run->start = MIN(run->start, start);
        run->end = MAX(run->end, end);
    }
    return run->words >= MIN_DATA_WORDS;
}

/* The two are unordered, and share bytes. */
static void compare(struct past_access *first, struct past_access *second, race_reporter *report,
                    void *data)
{
    uint64_t start = MAX(first->start, second->start), end = MIN(first->end, second->end);
    struct shared_run *run = use_is_cpu(second->use) ? &first->shared : &second->shared;

    if (use_writes(first->use) && use_writes(second->use))
        report(data, first, second, start, end);
    else if ((use_writes(first->use) || use_writes(second->use)) && extend(run, start, end))
        report(data, first, second, run->start, run->end);
}

/* Whatever would race with the first from now on races with the second too. */
static bool is_superseded(const struct past_access *first, const struct past_access *second)
{
    return second->start <= first->start && first->end <= second->end &&
           use_writes(second->use) >= use_writes(first->use) &&
           use_is_cpu(second->use) <= use_is_cpu(first->use);
}

void history_add(struct history *history, struct past_access access, const struct clock *clock,
                 race_reporter *report, void *data)
{
    size_t kept = 0, oldest = history->count == MAX_ACCESSES_KEPT ? MAX_ACCESSES_KEPT / 2 : 0;

    assert(access.start < access.end);
    if (!history->accesses)
        history->accesses = xrealloc(NULL, MAX_ACCESSES_KEPT * sizeof(access));
    for (size_t i = 0; i < history->count; i++) {
        struct past_access *past = &history->accesses[i];

        if (past->start < access.end && access.start < past->end) {
            if (!clock_knows(clock, past->moment))
                compare(past, &access, report, data);
            else if (is_superseded(past, &access))
                continue;
        }
        if (i >= oldest && kept++ != i)
            history->accesses[kept - 1] = *past;
    }
    access.shared = (struct shared_run){0};
    history->accesses[kept] = access;
    history->count = kept + 1;
}

void history_clear(struct history *history)
{
    free(history->accesses);
    *history = (struct history){0};
}
