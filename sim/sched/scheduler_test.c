/* The scheduler, driven step by step with scripted threads and no real process. */
#include "sim/sched/scheduler.h"

#include "sim/core/choices.h"
#include "sim/core/journal.h"
#include "sim/sched/delays.h"
#include "traces/base/testing.h"

enum { HOSTS = 2, MAX_STEPS = 100000, LOG_BYTES = 256 };

/*
 * A host's script has a word for each thread, and each letter of it is one request:
 *
 *   w  work until the deadline     s  sleep for a second      z  sleep for a millisecond
 *   b  block until woken           u  wake all that block     p  poll until the host has activity
 *   k  wake host1's pollers        d  reach a scheduling point
 *
 * A thread exits at the end of its word. The log gets its name, from 'A', for each of the requests.
 */
struct fixture {
    struct run_config config;
    struct command commands[HOSTS];
    struct run *run;
    const char *scripts[HOSTS], *next[LOG_BYTES];
    struct thread_list blocked;
    bool polled_for_has_come;
    char log[LOG_BYTES];
    uint64_t started_ns[HOSTS];
};

static struct fixture *fixture;

static void start_host(struct host *host)
{
    struct process *process = process_add(host, (pid_t)host->number, 0);

    fixture->started_ns[host->number - 1] = now(host->run);
    for (const char *word = fixture->scripts[host->number - 1]; *word; word += strspn(word, " ")) {
        struct thread *thread = thread_add(process, 0);

        fixture->next[thread->number] = word;
        word += strcspn(word, " ");
        thread_enqueue(thread);
    }
}

static bool run_thread(struct thread *thread, struct timeslice *slice)
{
    struct run *run = run_of(thread);
    char letter = *fixture->next[thread->number];
    bool polls = letter == 'p' && !fixture->polled_for_has_come;

    thread->request = (struct request){.kind = polls ? REQUEST_IDLE : REQUEST_YIELD};
    slice->worked = !polls;
    slice->quiet &= polls;
    if (letter == 'w' || (polls && slice->quiet))
        timeline_run(&run->timeline, MIN(slice->deadline_ns, now(run) + SECOND));
    return true;
}

static void exit_thread(struct thread *thread)
{
    struct process *process = thread->process;

    thread_dequeue(thread);
    thread_remove(thread);
    if (!TAILQ_EMPTY(&process->threads))
        return;
    process->host->ended = true;
    process_unlink(process);
    free(process);
}

static uint32_t no_stack(struct thread *thread)
{
    return 0;
}

static void reach_point(struct thread *thread)
{
    struct delay delay = delay_decide(
        thread, &(struct request){.kind = REQUEST_POINT,
                                  .point = {.point = EVENT_ibv_post_send, .ordinal = 1}});

    if (delay.length_ns)
        delay_inject(thread, delay, no_stack);
    else
        thread_continue(thread);
}

static void serve(struct thread *thread)
{
    struct run *run = run_of(thread);
    char letter = *fixture->next[thread->number];

    if (thread->request.kind == REQUEST_IDLE) {
        thread_idle(thread, IDLE_POLLED, now(run) + 10 * SECOND);
        return;
    }
    if (!letter || letter == ' ') {
        exit_thread(thread);
        return;
    }
    fixture->next[thread->number]++;
    assert_true(strlen(fixture->log) < LOG_BYTES - 1);
    fixture->log[strlen(fixture->log)] = (char)('A' + thread->number - 1);
    if (letter == 'u')
        wake_all(&fixture->blocked);
    if (letter == 'k') {
        fixture->polled_for_has_come = true;
        host_wake_pollers(run->hosts);
    }
    if (letter == 's' || letter == 'z')
        thread_block(thread, NULL, now(run) + (letter == 's' ? SECOND : MILLISECOND));
    else if (letter == 'b')
        thread_block(thread, &fixture->blocked, NEVER);
    else if (letter == 'd')
        reach_point(thread);
    else
        thread_ready(thread);
}

static void ignore_thread(struct thread *thread)
{
}

static void ignore_run(struct run *run)
{
}

static bool nothing_comes(struct run *run)
{
    return false;
}

static const struct sched_ops ops = {.run = run_thread,
                                     .catch_up = ignore_thread,
                                     .serve = serve,
                                     .retry = ignore_thread,
                                     .stop_waiting = ignore_thread,
                                     .start_host = start_host,
                                     .between_steps = ignore_run,
                                     .poll_fds = ignore_run,
                                     .time_skipped = ignore_run,
                                     .await_outside = nothing_comes,
                                     .stalled = result_stop};

static int set_up(void **state)
{
    fixture = NEW(struct fixture);
    fixture->config = (struct run_config){.commands = fixture->commands,
                                          .max_delay_ns = 100 * MILLISECOND,
                                          .time_limit_ns = 3600 * SECOND,
                                          .trace_fd = -1,
                                          .pcap_fd = -1};
    TAILQ_INIT(&fixture->blocked);
    return 0;
}

static void end_run(void)
{
    for (struct process *process; (process = TAILQ_FIRST(processes_of(fixture->run)));)
        exit_thread(TAILQ_FIRST(&process->threads));
    sched_free(fixture->run);
    run_free(fixture->run);
    memset(fixture->log, 0, sizeof(fixture->log));
}

static int tear_down(void **state)
{
    end_run();
    forced_clear(&fixture->config.choices);
    free(fixture);
    return 0;
}

static void begin(const char *first, const char *second)
{
    if (fixture->run)
        end_run();
    fixture->scripts[0] = first;
    fixture->scripts[1] = second;
    fixture->config.host_count = fixture->config.command_count = second ? 2 : 1;
    fixture->run = run_new(&fixture->config);
    sched_new(fixture->run, &ops);
}

static enum verdict finish(void)
{
    for (int steps = 0; sched_step(fixture->run); steps++)
        assert_true(steps < MAX_STEPS);
    return result_verdict(fixture->run);
}

static enum verdict play(const char *first, const char *second)
{
    begin(first, second);
    return finish();
}

static void force(const char *name, uint64_t value)
{
    struct choice_name parsed;

    assert_true(choice_name_read(name, &parsed, &(struct errbuf){0}));
    forced_add(&fixture->config.choices, parsed, value);
}

static void ready_threads_take_timeslices_in_order(void **state)
{
    assert_int_equal(play("www www ww", NULL), VERDICT_PASS);
    assert_string_equal(fixture->log, "ABCABCAB");
}

static void a_thread_keeps_its_timeslice_across_requests(void **state)
{
    play("uuuw uw", NULL);
    assert_string_equal(fixture->log, "AAAABB");
}

static void time_skips_to_the_next_timer(void **state)
{
    assert_int_equal(play("sss", NULL), VERDICT_PASS);
    assert_int_equal(now(fixture->run), 3 * SECOND);
}

static void a_host_starts_when_the_one_before_is_waiting(void **state)
{
    assert_int_equal(play("zzzb", "u"), VERDICT_PASS);
    assert_int_equal(fixture->started_ns[1], 3 * MILLISECOND);
    play("s", "u");
    assert_int_equal(fixture->started_ns[1], 0);
}

static void blocked_threads_hang_at_once_but_a_daemon_does_not(void **state)
{
    assert_int_equal(play("b", "zb"), VERDICT_HANG);
    assert_int_equal(now(fixture->run), MILLISECOND);
    fixture->commands[0].daemon = true;
    assert_int_equal(play("b", "z"), VERDICT_PASS);
}

static void activity_wakes_a_poller_and_without_any_it_hangs(void **state)
{
    assert_int_equal(play("p", "sk"), VERDICT_PASS);
    assert_int_equal(now(fixture->run), SECOND);
    fixture->polled_for_has_come = false;
    assert_int_equal(play("p", "s"), VERDICT_HANG);
    assert_true(now(fixture->run) > 2 * SECOND);
}

static void the_time_limit_is_exact(void **state)
{
    fixture->config.time_limit_ns = 1500 * MILLISECOND;
    assert_int_equal(play("sss", NULL), VERDICT_TIMEOUT);
    assert_int_equal(now(fixture->run), 1500 * MILLISECOND);
}

static void a_paused_host_runs_nothing(void **state)
{
    begin("zu", "zzu");
    while (strlen(fixture->log) < 2)
        assert_true(sched_step(fixture->run));
    host_pause(&fixture->run->hosts[1], now(fixture->run) + 5 * SECOND);
    assert_int_equal(finish(), VERDICT_PASS);
    assert_true(now(fixture->run) > 5 * SECOND);
}

static void a_forced_delay_holds_one_thread_and_a_stall_its_host(void **state)
{
    force("host1.t1.before.ibv_post_send.1", 7 * MILLISECOND);
    play("du uu", NULL);
    assert_string_equal(fixture->log, "ABBA");
    assert_int_equal(now(fixture->run), 7 * MILLISECOND);
    force("host1.t1.stall.ibv_post_send.1", 9 * MILLISECOND);
    play("du zu", NULL);
    assert_int_equal(now(fixture->run), 10 * MILLISECOND);
}

static void no_choice_starves_a_thread(void **state)
{
    force("host1.next.*", 1);
    play("w wwwwwwwwwwwwwwwwwwwwwwwwwwwwww wwwwwwwwwwwwwwwwwwwwwwwwwwwwww", NULL);
    assert_in_range(strchr(fixture->log, 'A') - fixture->log, 2, 10);
}

static void a_seed_always_gives_one_order_and_seeds_give_several(void **state)
{
    char log[LOG_BYTES], digests[2][DIGEST_TEXT_BYTES];
    unsigned reordered = 0;

    for (fixture->config.seed = 1; fixture->config.seed <= 50; fixture->config.seed++) {
        for (int i = 0; i < 2; i++) {
            assert_int_equal(play("www www www", NULL), VERDICT_PASS);
            journal_digest(fixture->run, digests[i]);
            if (!i)
                memcpy(log, fixture->log, sizeof(log));
        }
        assert_string_equal(log, fixture->log);
        assert_string_equal(digests[0], digests[1]);
        reordered += strcmp(log, "ABCABCABC") != 0;
    }
    assert_true(reordered >= 5);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(ready_threads_take_timeslices_in_order),
        TEST(a_thread_keeps_its_timeslice_across_requests),
        TEST(time_skips_to_the_next_timer),
        TEST(a_host_starts_when_the_one_before_is_waiting),
        TEST(blocked_threads_hang_at_once_but_a_daemon_does_not),
        TEST(activity_wakes_a_poller_and_without_any_it_hangs),
        TEST(the_time_limit_is_exact),
        TEST(a_paused_host_runs_nothing),
        TEST(a_forced_delay_holds_one_thread_and_a_stall_its_host),
        TEST(no_choice_starves_a_thread),
        TEST(a_seed_always_gives_one_order_and_seeds_give_several),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
