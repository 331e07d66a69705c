#include "sim/core/run.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/core/result.h"
#include "sim/core/rules.h"

/* Not through the vDSO: the supervisor traps rdtsc too, since switching that at a hand-off is slow.
 */
uint64_t wall_ns(const struct run *run)
{
    struct timespec time;

    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return timespec_ns(&time) - run->wall_start_ns;
}

struct run *run_new(const struct run_config *config)
{
    struct run *run = NEW(struct run);

    run->config = config;
    run->wall_start_ns = wall_ns(run);
    run->hosts = xzalloc(config->host_count * sizeof(*run->hosts));
    for (uint32_t i = 0; i < config->host_count; i++)
        run->hosts[i] = (struct host){.run = run, .number = i + 1, .exit_status = -1};
    run->result = result_new();
    run->choices = choices_new(config);
    run->rules = rules_new(run);
    run->journal = journal_new(run);
    return run;
}

void run_free(struct run *run)
{
    journal_free(run->journal);
    rules_free(run->rules);
    choices_free(run->choices);
    result_free(run->result);
    free(run->timeline.heap);
    free(run->hosts);
    free(run);
}
