/* The TCP connection over which the two ends swap addresses and wait for each other. */
#include <netdb.h>
#include <netinet/tcp.h>

#include "common.h"

static int dial(void)
{
    struct addrinfo *address,
        hints = {.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    int fd = socket(AF_INET, SOCK_STREAM, 0), yes = 1;

    MUST(fd >= 0 && !getaddrinfo(server, "18600", &hints, &address));
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
    if (server)
        MUST(!connect(fd, address->ai_addr, address->ai_addrlen));
    else
        MUST(!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, 1));
    freeaddrinfo(address);
    return server ? fd : accept(fd, NULL, NULL);
}

int side_socket(void)
{
    static int fd = -1;

    if (fd < 0)
        MUST((fd = dial()) >= 0);
    return fd;
}

void swap(const void *own, void *theirs, size_t bytes)
{
    if (send(side_socket(), own, bytes, MSG_NOSIGNAL) != (ssize_t)bytes ||
        recv(side_socket(), theirs, bytes, MSG_WAITALL) != (ssize_t)bytes)
        fail("the peer has left");
}

void meet(void)
{
    swap("", &(char){0}, 1);
}
