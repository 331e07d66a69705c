/* Signal handlers and their stacks. What it prints must be the same natively and simulated. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

static char stack[1 << 16];
static sigjmp_buf escape;

static bool is_blocked(int signal)
{
    sigset_t set;

    pthread_sigmask(SIG_BLOCK, NULL, &set);
    return sigismember(&set, signal);
}

static void describe(int signal, siginfo_t *info, void *context)
{
    stack_t now, other = {.ss_sp = stack, .ss_size = sizeof(stack)};
    bool inside = (uintptr_t)&now - (uintptr_t)stack < sizeof(stack);

    sigaltstack(NULL, &now);
    printf("signal %d/%d inside=%d flags=%d blocked=%d,%d saved=%d rounding=%x", signal,
           info->si_signo, inside, now.ss_flags, is_blocked(SIGUSR1), is_blocked(SIGUSR2),
           sigismember(&((ucontext_t *)context)->uc_sigmask, SIGUSR1), _MM_GET_ROUNDING_MODE());
    printf(" change=%d\n", inside && sigaltstack(&other, NULL) ? errno : 0);
}

static void nest(int signal, siginfo_t *info, void *context)
{
    describe(signal, info, context);
    raise(SIGUSR1);
    describe(signal, info, context);
}

static void leave(int signal, siginfo_t *info, void *context)
{
    describe(signal, info, context);
    siglongjmp(escape, 1);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags},
              NULL);
}

static int recurse(int depth) /* NOLINT(misc-no-recursion): it is meant to overflow */
{
    volatile char room[1024] = {(char)depth};

    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

static void *raise_in_thread(void *unused)
{
    raise(SIGUSR1);
    return NULL;
}

static void flags_and_nesting(void)
{
    static const int flags[] = {0, SA_ONSTACK, SA_ONSTACK | SA_NODEFER, SA_RESETHAND};
    struct sigaction after;
    pthread_t thread;

    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    for (size_t i = 0; i < sizeof(flags) / sizeof(*flags); i++) {
        handle(SIGUSR1, describe, flags[i]);
        raise(SIGUSR1);
        sigaction(SIGUSR1, NULL, &after);
        printf("reset=%d rounding=%x\n", after.sa_handler == SIG_DFL, _MM_GET_ROUNDING_MODE());
    }
    handle(SIGUSR1, describe, SA_ONSTACK);
    handle(SIGUSR2, nest, SA_ONSTACK);
    raise(SIGUSR2);
    pthread_create(&thread, NULL, raise_in_thread, NULL);
    pthread_join(thread, NULL);
}

static void calls_with_a_mask(void)
{
    sigset_t first, second;

    sigemptyset(&first);
    sigaddset(&first, SIGUSR1);
    sigemptyset(&second);
    sigaddset(&second, SIGUSR2);
    sigprocmask(SIG_BLOCK, &first, NULL);
    for (int call = 0; call < 2; call++) {
        raise(SIGUSR1);

        int result = call ? ppoll(NULL, 0, NULL, &second) : sigsuspend(&second);

        printf("result=%d/%d", result, errno);
        printf(" blocked=%d,%d\n", is_blocked(SIGUSR1), is_blocked(SIGUSR2));
    }
}

/* With no alternate stack there is nowhere to run the handler. */
static void overflow(int flags)
{
    int status;

    fflush(stdout);
    if (!fork()) {
        handle(SIGSEGV, leave, flags);
        if (!sigsetjmp(escape, 1))
            recurse(0);
        fflush(stdout);
        _exit(0);
    }
    wait(&status);
    printf("overflow signal=%d\n", WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

int main(void)
{
    printf("small=%d\n", sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 100}, NULL) ? errno : 0);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    flags_and_nesting();
    calls_with_a_mask();
    overflow(SA_ONSTACK);
    overflow(0);
    return 0;
}
