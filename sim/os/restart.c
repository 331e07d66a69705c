#include "sim/os/restart.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/handoff.h"
#include "sim/os/memory.h"
#include "sim/os/stacks.h"
#include "sim/os/streams.h"

enum {
    MAX_RESTARTS = 64, /* each repeats all that came before it */
    QUERY_PERSONALITY = -1,
};

enum { FILE_TRACE, FILE_PCAP, FILE_RECORDED, FILES };

struct learned_loop {
    struct waiting_loop loop;
    uint64_t timeslice;
    uint64_t inode, offset; /* of its first jump, if other processes can have the same loop */
};

/* Shared between the command and each of its supervisors in turn. */
struct restarts {
    struct learned_loop loops[MAX_RESTARTS]; /* in order of their timeslices */
    size_t count;
    char digest[DIGEST_TEXT_BYTES]; /* before the timeslice of the last */
    uint64_t wall_start_ns;
    int fds[FILES];
    off_t offsets[FILES];
    bool can_rewind;

    /* Of one supervisor. */
    struct attempt {
        uint64_t timeslice;
        size_t due_count;      /* of the loops whose timeslice has come */
        struct map set_counts; /* how many of those each program image has been given */
        int streams[2];        /* standard output and error, while they are silenced */
        bool silent;
    } attempt;
};

static bool is_stream(const struct stat *file, int stream)
{
    struct stat status;

    return !fstat(stream, &status) && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

static bool can_rewind(int fd)
{
    struct stat status;

    return !fstat(fd, &status) && lseek(fd, 0, SEEK_CUR) >= 0 &&
           !(S_ISREG(status.st_mode) &&
             (is_stream(&status, STDOUT_FILENO) || is_stream(&status, STDERR_FILENO)));
}

struct restarts *restarts_new(const struct run_config *config)
{
    struct restarts *restarts =
        mmap(NULL, sizeof(*restarts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (restarts == MAP_FAILED)
        die("mmap: %s", strerror(errno));
    restarts->fds[FILE_TRACE] = config->trace_fd;
    restarts->fds[FILE_PCAP] = config->pcap_fd;
    restarts->fds[FILE_RECORDED] = config->recorded ? trace_fd(config->recorded) : -1;
    restarts->can_rewind = true;
    for (int i = 0; i < FILES; i++) {
        restarts->can_rewind &= restarts->fds[i] < 0 || can_rewind(restarts->fds[i]);
        restarts->offsets[i] = lseek(restarts->fds[i], 0, SEEK_CUR);
    }
    return restarts;
}

void restarts_rewind(struct restarts *restarts)
{
    for (int i = 0; i < FILES; i++) {
        lseek(restarts->fds[i], restarts->offsets[i], SEEK_SET);
        if (i != FILE_RECORDED)
            (void)!ftruncate(restarts->fds[i], restarts->offsets[i]);
    }
}

void restarts_free(struct restarts *restarts)
{
    munmap(restarts, sizeof(*restarts));
}

static void end_silence(struct attempt *attempt)
{
    for (int i = 0; attempt->silent && i < 2; i++) {
        dup2(attempt->streams[i], STDOUT_FILENO + i);
        close(attempt->streams[i]);
    }
    attempt->silent = false;
}

static void on_early_exit(int status, void *data)
{
    struct attempt *attempt = data;

    if (!attempt->silent)
        return;
    end_silence(attempt);
    log_msg("the run could not be repeated up to the loop; name the loop with --yield-at");
}

void restarts_begin(struct run *run, struct restarts *restarts)
{
    struct attempt *attempt = &restarts->attempt;

    run->os->restarts = restarts;
    *attempt = (struct attempt){.silent = restarts->count};
    if (!restarts->count) {
        restarts->wall_start_ns = run->wall_start_ns;
        return;
    }

    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    run->wall_start_ns = restarts->wall_start_ns;
    for (int i = 0; i < 2; i++) {
        attempt->streams[i] = fcntl(STDOUT_FILENO + i, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        dup2(nowhere, STDOUT_FILENO + i);
    }
    close(nowhere);
    on_exit(on_early_exit, attempt);
}

static void went_another_way(struct run *run)
{
    result_not_replayable(run, "it went another way when it started again, and that part of its "
                               "output was not shown. Its first attempt may have changed a file");
}

void restarts_end(struct run *run)
{
    if (run->os->restarts->attempt.silent && !result_was_signalled(run) &&
        wall_ns(run) < run->config->wall_limit_ns)
        went_another_way(run);
    end_silence(&run->os->restarts->attempt);
}

void publish_loop(struct run *run, const struct waiting_loop *loop)
{
    memcpy(run->os->shared->jumps, loop->jumps, loop->count * sizeof(*loop->jumps));
    run->os->shared->jump_count = (uint32_t)loop->count;
}

struct relocation {
    const struct learned_loop *learned;
    uint64_t address;
};

static bool find_in_file(const struct mapping *mapping, void *data)
{
    struct relocation *relocation = data;
    uint64_t within = relocation->learned->offset - mapping->offset;

    if (mapping->executable && mapping->inode == relocation->learned->inode &&
        within < mapping->end - mapping->start)
        relocation->address = mapping->start + within;
    return !relocation->address;
}

static void set_breakpoints(struct thread *thread, const struct learned_loop *learned)
{
    struct waiting_loop loop = learned->loop;
    struct relocation relocation = {learned};

    if (learned->inode)
        mappings_walk(thread->process, find_in_file, &relocation);
    else if (learned->timeslice == run_of(thread)->os->restarts->attempt.timeslice)
        relocation.address = loop.jumps[0].address;
    if (!relocation.address)
        return;
    for (size_t i = 0; i < loop.count; i++) {
        loop.jumps[i].address += relocation.address - learned->loop.jumps[0].address;
        loop.jumps[i].target += relocation.address - learned->loop.jumps[0].address;
    }
    publish_loop(run_of(thread), &loop);
    handoff_out_of_band(thread, REPLY_SET_BREAKPOINTS);
}

void restarts_before_timeslice(struct thread *thread)
{
    struct run *run = run_of(thread);
    struct restarts *restarts = run->os->restarts;
    struct attempt *attempt = &restarts->attempt;

    attempt->timeslice++;
    while (attempt->due_count < restarts->count &&
           restarts->loops[attempt->due_count].timeslice == attempt->timeslice)
        attempt->due_count++;
    if (attempt->silent && attempt->due_count == restarts->count) {
        char digest[DIGEST_TEXT_BYTES];

        end_silence(attempt);
        journal_digest(run, digest);
        if (strcmp(digest, restarts->digest) != 0)
            went_another_way(run);
    }
    if (!attempt->due_count || thread->process->loading)
        return;

    uint64_t image = (uint64_t)thread->process->pid << 32 | thread->process->images;

    for (uintptr_t i = (uintptr_t)map_get(&attempt->set_counts, image); i < attempt->due_count; i++)
        set_breakpoints(thread, &restarts->loops[i]);
    map_put(&attempt->set_counts, image, (void *)attempt->due_count);
}

/* That happens if the code was loaded or generated within the timeslice. */
static bool was_in_vain(const struct restarts *restarts, const struct waiting_loop *loop)
{
    const struct learned_loop *last = &restarts->loops[restarts->count - !!restarts->count];

    return restarts->count && last->timeslice == restarts->attempt.timeslice &&
           last->loop.jumps[0].address == loop->jumps[0].address &&
           last->loop.jumps[0].kind == loop->jumps[0].kind;
}

static bool can_restart(const struct run *run, const struct waiting_loop *loop)
{
    const struct restarts *restarts = run->os->restarts;

    return restarts->can_rewind && restarts->count < MAX_RESTARTS && !restarts->attempt.silent &&
           !run->config->debug_host && !sched_has_driver(run) && !input_was_read(run) &&
           personality((unsigned)QUERY_PERSONALITY) & ADDR_NO_RANDOMIZE &&
           !was_in_vain(restarts, loop);
}

void restart_for(struct thread *thread, const struct waiting_loop *loop)
{
    struct run *run = run_of(thread);
    struct restarts *restarts = run->os->restarts;
    struct learned_loop learned = {*loop, restarts->attempt.timeslice};
    uint64_t address = loop->jumps[0].address;
    char digest[DIGEST_TEXT_BYTES];
    struct mapping code;

    journal_digest(run, digest);

    const char *site = site_of_address(thread->process, address + 1);
    bool restarts_now = can_restart(run, loop);

    if (site && starts_with(site, "?+")) /* in no file */
        site = "generated code";
    log_msg("host%u thread %u waits in a loop that counts%s%s%s", host_of(thread)->number,
            thread->ordinal, site ? ", at " : "", site ?: "",
            restarts_now ? ". The run starts again, and lets other threads run there" : "");
    if (!restarts_now) {
        result_not_replayable(run, "a loop counted for a stretch of real time, and the run could "
                                   "not start again. Name the loop with --yield-at");
        return;
    }
    if (!loop->jumps[0].registers && mapping_at(thread->process, address, &code)) {
        learned.inode = code.inode;
        learned.offset = address - code.start + code.offset;
    }
    restarts->loops[restarts->count++] = learned;
    memcpy(restarts->digest, digest, sizeof(digest));
    _exit(EXIT_RESTART); /* the command ends the programs, and nothing buffered must be written */
}
