/* Two hosts with two cards each. Each end prefers the card on its own CPU's NUMA node. */
#include "common.h"

enum { SUBNET_BYTES = 15 }; /* of an IPv4 GID in a /24 */

static int numa_node_of(struct ibv_device *device)
{
    char path[IBV_SYSFS_PATH_MAX + sizeof("/device/numa_node")], text[16] = "0";

    snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);

    FILE *file = fopen(path, "r");

    if (file) {
        MUST(fgets(text, sizeof(text), file));
        fclose(file);
    }
    return (int)strtol(text, NULL, 10);
}

/* Opens the first card that is on the rail of `peer_gid`, or with NULL on NUMA node 0. */
static union ibv_gid open_card(const union ibv_gid *peer_gid)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    union ibv_gid gid;

    for (struct ibv_device **device = list;; device++) {
        MUST(list && *device && (context = ibv_open_device(*device)) &&
             !ibv_query_port(context, 1, &port) &&
             !ibv_query_gid(context, 1, want.gid_index = find_gid(), &gid));
        if (peer_gid ? memcmp(&gid, peer_gid, SUBNET_BYTES) == 0 : numa_node_of(*device) <= 0)
            break;
        ibv_close_device(context);
    }
    ibv_free_device_list(list);
    return gid;
}

void serve(void)
{
    union ibv_gid own = open_card(NULL), unused;

    swap(&own, &unused, sizeof(own));
    connect_qp();
    meet();
}

void call(void)
{
    union ibv_gid theirs;

    swap(&(union ibv_gid){0}, &theirs, sizeof(theirs));
    open_card(fixed ? &theirs : NULL);
    connect_qp();
    post(IBV_WR_RDMA_WRITE, 0, 64);
    await(send_cq);
    meet();
}
