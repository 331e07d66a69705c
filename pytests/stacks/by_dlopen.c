/* usage: by_dlopen [SERVER] */
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "link.h"

static int meet(const char *server)
{
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_family = AF_INET};
    struct addrinfo *found;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (getaddrinfo(server, "7000", &hints, &found))
        errx(1, "no such host");
    if (server)
        return connect(fd, found->ai_addr, found->ai_addrlen) ? -1 : fd;
    return bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, 1) ? -1
                                                                        : accept(fd, NULL, NULL);
}

int main(int argc, char **argv)
{
    struct link_address own, peer;
    struct link *link = link_open(&own);
    int fd = meet(argv[1]);
    uint64_t sum = 0;

    if (write(fd, &own, sizeof(own)) < 0 || read(fd, &peer, sizeof(peer)) != sizeof(peer))
        err(1, "the side channel");
    link_connect(link, &peer);
    for (uint64_t round = 1; round <= 100; round++) {
        uint64_t number = round;
        const char *error = link_swap(link, &number);

        if (error)
            errx(1, "round %lu: %s", round, error);
        sum += number;
    }
    printf("sum=%lu\n", sum);
    return 0;
}
