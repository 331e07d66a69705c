/* A network namespace for each host. Links come up on any kernel, so only a message is proof. */
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/lab/network.h"

enum { PROOF_SECONDS = 10, UNUSED_PORT = 9, MAX_FRAME_BYTES = 2048 };

static int spaces[MAX_LAB_HOSTS];
static uint32_t space_count;

static int own_space(void)
{
    return open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
}

bool namespaces_enter(const struct host *host)
{
    return !space_count || !setns(spaces[host->number - 1], CLONE_NEWNET);
}

/* Without rxe's socket here no message could arrive, which saves waiting for one. */
static bool listens_for_roce(void)
{
    FILE *sockets = fopen("/proc/self/net/udp", "re");
    char line[256];
    bool found = false;

    while (sockets && fgets(line, sizeof(line), sockets))
        found |= strstr(line, ":12B7 ") != NULL;
    if (sockets)
        fclose(sockets);
    return found;
}

/* Nobody listens there, so a rejection shows that a message went to the first host and came back.
 */
static _Noreturn void knock(void)
{
    struct sockaddr_in to = {AF_INET, htons(UNUSED_PORT), spool_state(the_run->hosts)->address};
    struct rdma_cm_id *id;

    alarm(PROOF_SECONDS);
    _exit(!(namespaces_enter(&the_run->hosts[the_run->config->host_count - 1]) &&
            !rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) &&
            !rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, PROOF_SECONDS * 1000) &&
            !rdma_resolve_route(id, PROOF_SECONDS * 1000) &&
            rdma_connect(id, &(struct rdma_conn_param){.qp_num = 2}) && errno == ECONNREFUSED));
}

static bool message_passes(void)
{
    struct pollfd ends[] = {
        {network_tap(the_run->hosts), POLLIN},
        {network_tap(&the_run->hosts[the_run->config->host_count - 1]), POLLIN}};
    uint8_t frame[MAX_FRAME_BYTES];
    int status = -1;
    pid_t pid = fork();

    if (!pid)
        knock();
    while (pid > 0 && !waitpid(pid, &status, WNOHANG)) {
        poll(ends, COUNT(ends), 10);
        for (int i = 0; i < 2; i++) {
            ssize_t got = read(ends[i].fd, frame, sizeof(frame));

            if (got > 0 && the_run->config->host_count > 1)
                (void)!write(ends[!i].fd, frame, (size_t)got);
        }
    }
    return !status;
}

bool namespaces_open(void)
{
    int home = own_space();
    bool works = home >= 0;

    while (works && space_count < the_run->config->host_count && (works = !unshare(CLONE_NEWNET))) {
        spaces[space_count++] = own_space();
        plug_hosts(space_count, space_count);
        works = listens_for_roce();
    }
    if (space_count && setns(home, CLONE_NEWNET))
        die("cannot return to the first network namespace: %s", strerror(errno));
    close(home);
    if (works && message_passes())
        return true;
    unplug_hosts();
    while (space_count)
        close(spaces[--space_count]);
    return false;
}
