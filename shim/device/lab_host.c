#include "shim/device/lab_host.h"

#include <string.h>

#include "shim/device/device.h"

static bool in_lab(void)
{
    return settings.state->device[0];
}

/* The devices that are left out are never freed, since ibv_free_device_list() does not see them. */
int lab_keep_own_device(struct ibv_device **list, int count)
{
    int kept = 0;

    if (!in_lab())
        return count;
    for (int i = 0; i < count; i++) {
        if (strcmp(basename(list[i]->ibdev_path), settings.state->device) == 0) {
            memcpy(list[i]->name, "rxe0", sizeof("rxe0"));
            list[kept++] = list[i];
        }
    }
    list[kept] = NULL;
    return kept;
}

/*
 * A wildcard would listen for every host. A client with no source would loop back, past the faults.
 */
struct sockaddr *lab_source_address(struct sockaddr *given, const struct sockaddr *peer,
                                    struct sockaddr_in *spare)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)given;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)given;
    bool unset = !given || given->sa_family == AF_UNSPEC;

    if (!in_lab() || (peer && peer->sa_family != AF_INET) || (unset && !peer))
        return given;
    if (!unset && !(given->sa_family == AF_INET && !v4->sin_addr.s_addr) &&
        !(given->sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr)))
        return given;
    *spare = (struct sockaddr_in){AF_INET, unset ? 0 : v4->sin_port, settings.state->address};
    return (struct sockaddr *)spare;
}
