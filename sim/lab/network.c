#include "sim/lab/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/un.h>
#include <unistd.h>

#include "sim/os/supervisor.h"

FILE *open_batch(const char *command)
{
    FILE *batch = popen(command, "we"); /* NOLINT(cert-env33-c): the commands are constants */

    if (!batch)
        die("cannot run a shell: %s", strerror(errno));
    return batch;
}

static int open_tap(const char *name)
{
    static const char *const settings[][3] = {{"ipv4", "accept_local", "1"},
                                              {"ipv4", "arp_ignore", "1"},
                                              {"ipv4", "rp_filter", "0"},
                                              {"ipv6", "accept_dad", "0"}};
    struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};
    int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);

    snprintf(request.ifr_name, IFNAMSIZ, "%s", name);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request))
        die("cannot make the tap %s: %s", name, strerror(errno));
    for (size_t i = 0; i < COUNT(settings); i++) {
        char *path = xasprintf("/proc/sys/net/%s/conf/%s/%s", settings[i][0], name, settings[i][1]);

        if (!write_file(path, xasprintf("%s", settings[i][2])) && errno != ENOENT)
            die("cannot write %s: %s", path, strerror(errno));
        free(path);
    }
    return fd;
}

void plug_hosts(struct network *network, uint32_t first, uint32_t last)
{
    FILE *batch = open_batch(TOOLS "ip -batch -");

    fputs("link set lo up\n", batch);
    for (uint32_t n = first; n <= last; network->tap_count = n++) {
        network->taps[n - 1] =
            open_tap(spool_state(network->spool, &network->run->hosts[n - 1])->device);
        fprintf(batch,
                "link set rdmasim%1$u address 02:00:00:00:00:%1$02x txqueuelen 10000 up\n"
                "addr add " PREFIX "%1$u/16 dev rdmasim%1$u\n",
                n);
    }
    if (pclose(batch))
        die("cannot set up the lab's addresses");
    batch = open_batch(TOOLS "rdma -b -");
    for (uint32_t n = first; n <= last; n++)
        fprintf(batch, "link add rdmasim%1$u type rxe netdev rdmasim%1$u\n", n);
    if (pclose(batch))
        die("cannot add Soft-RoCE devices; this kernel may lack rdma_rxe");
}

/* A device would go with its tap, but a little later, when its name may be wanted again. */
void unplug_hosts(struct network *network)
{
    FILE *batch = open_batch(TOOLS "rdma -f -b - 2>/dev/null");

    for (uint32_t n = 1; n <= network->tap_count; n++)
        fprintf(batch, "link delete rdmasim%u\n", n);
    pclose(batch);
    while (network->tap_count)
        close(network->taps[--network->tap_count]);
}

/* A device cannot go while a process has it open. */
static void take_down(int status, void *data)
{
    struct network *network = data;

    kill_descendants();
    if (network->routed)
        routing_close(network);
    unplug_hosts(network);
}

/* The name lasts as long as the process, and is no file. */
static void claim_lab(void)
{
    const struct sockaddr_un name = {AF_UNIX, "\0rdmasim-lab"};

    if (bind(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), (const struct sockaddr *)&name,
             sizeof(name)))
        die("cannot claim the lab: %s",
            errno == EADDRINUSE ? "another run is using this kernel" : strerror(errno));
}

/* The supervisor has a mount namespace of its own. */
static void name_hosts(const struct network *network)
{
    char *path = spool_path(network->spool, network->run->hosts, "names");
    FILE *file = fopen(path, "we");

    for (uint32_t n = 1; file && n <= network->run->config->host_count; n++)
        fprintf(file, PREFIX "%u host%u\n", n, n);
    if (!file || fputs("127.0.0.1 localhost\n", file) < 0 || fclose(file) ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount(path, "/etc/hosts", NULL, MS_BIND, NULL))
        die("cannot give the hosts their names: %s", strerror(errno));
    free(path);
}

struct network *network_new(struct run *run, const struct spool *spool)
{
    struct network *network = NEW(struct network);

    *network = (struct network){.run = run, .spool = spool};
    claim_lab();
    for (uint32_t i = 0; i < network->run->config->host_count; i++) {
        struct host_state *state = spool_state(network->spool, &network->run->hosts[i]);

        snprintf(state->device, sizeof(state->device), "rdmasim%u", (uint8_t)(i + 1));
        state->address.s_addr = htonl(ntohl(inet_addr(PREFIX "1")) + i);
    }
    on_exit(take_down, network);
    if ((network->routed = !namespaces_open(network))) {
        log_msg("this kernel's rxe needs all hosts in one network namespace, so they share their "
                "ports");
        routing_open(network);
    }
    name_hosts(network);
    return network;
}
