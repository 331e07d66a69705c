/* `rdmasim ssh`: lets a launcher such as mpirun start a command on another simulated host. */
#include <netdb.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/abi/protocol.h"
#include "sim/cli/cli.h"
#include "sim/cli/help.h"

/* What ssh exits with when it fails itself. */
enum { EXIT_SSH_FAILED = 255 };

/* The options of ssh(1) that take a value. */
#define OPTIONS_WITH_VALUE "BbcDEeFIiJLlmOopQRSWw"

/* ssh accepts options both before and after the host. */
static char **skip_options(char **words)
{
    for (; *words && (*words)[0] == '-'; words++) {
        const char *with_value = strpbrk(*words, OPTIONS_WITH_VALUE);

        if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            print_help(FOR_SSH);
        if (strcmp(*words, "--") == 0)
            return words + 1;
        if (with_value && !with_value[1] && words[1])
            words++;
    }
    return words;
}

/* Asks the supervisor to start this process's next child on that host. */
static bool select_host(const char *name)
{
    const struct addrinfo hints = {.ai_family = AF_INET6, .ai_flags = AI_V4MAPPED};
    struct addrinfo *found;

    if (getaddrinfo(name, NULL, &hints, &found)) {
        log_msg("ssh: there is no host '%s'; --hosts N gives a run hosts that have no command",
                name);
        return false;
    }

    long error =
        syscall(SYSCALL_NEXT_CHILD_ON, &((struct sockaddr_in6 *)found->ai_addr)->sin6_addr);

    if (error)
        log_msg("ssh: cannot reach %s: %s", name, strerror(errno));
    freeaddrinfo(found);
    return !error;
}

int ssh_main(char **words)
{
    const char *host = *(words = skip_options(words));
    char *line = NULL;
    int status;

    if (!host || !*(words = skip_options(words + 1)))
        die("give a host and a command: rdmasim ssh HOST COMMAND...");
    if (!getenv(SIM_VARIABLE))
        die("rdmasim ssh works only within a simulated run");
    for (; *words; words++)
        str_appendf(&line, "%s%s", line ? " " : "", *words);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    signal(SIGCHLD, SIG_DFL);
    if (!select_host(strchr(host, '@') ? strrchr(host, '@') + 1 : host))
        exit(EXIT_SSH_FAILED);

    pid_t child = fork();

    if (!child) {
        setsid();
        execl("/bin/sh", "sh", "-c", line, NULL);
        die("cannot run /bin/sh: %s", strerror(errno));
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        die("cannot start a process: %s", strerror(errno));
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SSH_FAILED);
}
