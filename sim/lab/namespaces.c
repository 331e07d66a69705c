/* A network namespace for each host. Links come up on any kernel, so only a message is proof. */
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/lab/network.h"

enum { PROOF_SECONDS = 10, UNUSED_PORT = 9, MAX_FRAME_BYTES = 2048 };

static int own_namespace(void)
{
    return open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
}

bool namespaces_enter(const struct network *network, const struct host *host)
{
    return !network->namespace_count || !setns(network->namespaces[host->number - 1], CLONE_NEWNET);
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
static _Noreturn void connect_to_nobody(const struct network *network)
{
    struct sockaddr_in to = {AF_INET, htons(UNUSED_PORT),
                             spool_state(network->spool, network->run->hosts)->address};
    struct rdma_cm_id *id;

    alarm(PROOF_SECONDS);
    _exit(!(namespaces_enter(network, &network->run->hosts[network->run->config->host_count - 1]) &&
            !rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) &&
            !rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, PROOF_SECONDS * 1000) &&
            !rdma_resolve_route(id, PROOF_SECONDS * 1000) &&
            rdma_connect(id, &(struct rdma_conn_param){.qp_num = 2}) && errno == ECONNREFUSED));
}

static bool message_passes(const struct network *network)
{
    struct pollfd ends[] = {
        {network_tap(network, network->run->hosts), POLLIN},
        {network_tap(network, &network->run->hosts[network->run->config->host_count - 1]), POLLIN}};
    uint8_t frame[MAX_FRAME_BYTES];
    int status = -1;
    pid_t pid = fork();

    if (!pid)
        connect_to_nobody(network);
    while (pid > 0 && !waitpid(pid, &status, WNOHANG)) {
        poll(ends, COUNT(ends), 10);
        for (int i = 0; i < 2; i++) {
            ssize_t got = read(ends[i].fd, frame, sizeof(frame));

            if (got > 0 && network->run->config->host_count > 1)
                (void)!write(ends[!i].fd, frame, (size_t)got);
        }
    }
    return !status;
}

bool namespaces_open(struct network *network)
{
    int home = own_namespace();
    bool works = home >= 0;

    while (works && network->namespace_count < network->run->config->host_count &&
           (works = !unshare(CLONE_NEWNET))) {
        network->namespaces[network->namespace_count++] = own_namespace();
        plug_hosts(network, network->namespace_count, network->namespace_count);
        works = listens_for_roce();
    }
    if (network->namespace_count && setns(home, CLONE_NEWNET))
        die("cannot return to the first network namespace: %s", strerror(errno));
    close(home);
    if (works && message_passes(network))
        return true;
    unplug_hosts(network);
    while (network->namespace_count)
        close(network->namespaces[--network->namespace_count]);
    return false;
}
