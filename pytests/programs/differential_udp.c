/* UDP, and the options of both kinds of socket. See differential.h. */
#include <netinet/tcp.h>

#include <sys/epoll.h>

#include "differential.h"

#define OPTION(level, name) \
    {                       \
#name, level, name  \
    }

static const struct {
    const char *text;
    int level, name;
} options[] = {
    OPTION(SOL_SOCKET, SO_REUSEADDR),
    OPTION(SOL_SOCKET, SO_REUSEPORT),
    OPTION(SOL_SOCKET, SO_KEEPALIVE),
    OPTION(SOL_SOCKET, SO_BROADCAST),
    OPTION(SOL_SOCKET, SO_OOBINLINE),
    OPTION(SOL_SOCKET, SO_DONTROUTE),
    OPTION(SOL_SOCKET, SO_TIMESTAMP),
    OPTION(SOL_SOCKET, SO_TIMESTAMPNS),
    OPTION(SOL_SOCKET, SO_NO_CHECK),
    OPTION(SOL_SOCKET, SO_SNDLOWAT),
    OPTION(SOL_SOCKET, SO_TYPE),
    OPTION(SOL_SOCKET, SO_DOMAIN),
    OPTION(SOL_SOCKET, SO_PROTOCOL),
    OPTION(SOL_SOCKET, SO_ERROR),
    OPTION(SOL_SOCKET, SO_INCOMING_NAPI_ID),
    OPTION(SOL_SOCKET, 9999),
    OPTION(IPPROTO_TCP, TCP_KEEPIDLE),
    OPTION(IPPROTO_TCP, TCP_KEEPINTVL),
    OPTION(IPPROTO_TCP, TCP_KEEPCNT),
    OPTION(IPPROTO_TCP, TCP_SYNCNT),
    OPTION(IPPROTO_TCP, TCP_USER_TIMEOUT),
    OPTION(IPPROTO_TCP, TCP_NODELAY),
    OPTION(IPPROTO_TCP, TCP_CORK),
    OPTION(IPPROTO_TCP, TCP_QUICKACK),
    OPTION(IPPROTO_TCP, TCP_MAXSEG),
    OPTION(IPPROTO_TCP, TCP_NOTSENT_LOWAT),
    OPTION(IPPROTO_TCP, 9999),
    OPTION(IPPROTO_IP, IP_TOS),
    OPTION(IPPROTO_IP, IP_TTL),
    OPTION(IPPROTO_IP, IP_FREEBIND),
    OPTION(IPPROTO_IP, IP_PKTINFO),
    OPTION(IPPROTO_IP, IP_RECVTOS),
    OPTION(IPPROTO_IP, IP_RECVTTL),
    OPTION(IPPROTO_IP, IP_MTU_DISCOVER),
    OPTION(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT),
    OPTION(IPPROTO_IPV6, IPV6_V6ONLY),
    OPTION(IPPROTO_IPV6, IPV6_RECVPKTINFO),
    OPTION(IPPROTO_IPV6, IPV6_UNICAST_HOPS),
    OPTION(IPPROTO_IPV6, IPV6_TCLASS),
    OPTION(9999, 1),
};

static char bytes[64];

static void every_option_on(int family, int type)
{
    static const int values[] = {1, 0, -1, -2, 100, 255, 256, 40000};

    for (size_t i = 0; i < COUNT(options); i++) {
        int fd = socket(family, type, 0), level = options[i].level, name = options[i].name;

        show(options[i].text, get(fd, level, name));
        for (size_t j = 0; j < COUNT(values); j++) {
            printf("%s = %d", options[i].text, values[j]);
            show("", set(fd, level, name, values[j]) ?: get(fd, level, name));
        }
        close(fd);
    }
}

static void options_of_tcp(void)
{
    every_option_on(AF_INET, SOCK_STREAM);
}

static void options_of_tcp6(void)
{
    every_option_on(AF_INET6, SOCK_STREAM);
}

static void options_of_udp(void)
{
    every_option_on(AF_INET, SOCK_DGRAM);
}

static void options_that_are_not_ints(void)
{
    int fd = tcp();
    struct linger linger = {5, 7};
    struct timeval span = {2, 1000000};
    socklen_t length = sizeof(bytes);

    SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, "\1", 1));
    SHOW(setsockopt(fd, IPPROTO_IP, IP_TTL, "\7", 1) ?: get(fd, IPPROTO_IP, IP_TTL));
    SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, NULL, sizeof(int)));
    SHOW(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(int)));
    SHOW(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
    SHOW(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &length) ?: (int)length);
    SHOW(10 * linger.l_onoff + linger.l_linger);
    SHOW(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &span, sizeof(span)));
    span.tv_usec = 0;
    SHOW(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &span, sizeof(span)));
    SHOW(get(fd, SOL_SOCKET, SO_RCVTIMEO));
    SHOW(set(fd, SOL_SOCKET, SO_SNDBUF, 1) ?: get(fd, SOL_SOCKET, SO_SNDBUF));
    SHOW(set(fd, SOL_SOCKET, SO_RCVBUF, 1) ?: get(fd, SOL_SOCKET, SO_RCVBUF));
    SHOW(set(fd, SOL_SOCKET, SO_RCVBUF, 50000) ?: get(fd, SOL_SOCKET, SO_RCVBUF));
    SHOW(set(fd, SOL_SOCKET, SO_RCVLOWAT, 0) ?: get(fd, SOL_SOCKET, SO_RCVLOWAT));
    SHOW(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "none-such", 9));
    SHOW(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4));
    length = sizeof(bytes);
    SHOW(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, bytes, &length) ?: (int)length);
    SHOW_TEXT(bytes);
    SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "none0", 5));
    SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", 2));
    SHOW(getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, bytes, &length) ?: (int)length);
    SHOW_TEXT(bytes);
    SHOW(get(fd, IPPROTO_IP, IP_MTU));
    SHOW(get(pair_on(PORT).client, IPPROTO_IP, IP_MTU));
}

static struct pair datagram_pair(void)
{
    struct pair pair = {udp(), udp()};

    MUST(!bind_to(pair.server, PORT) && !connect_to(pair.client, PORT));
    return pair;
}

static int own_port(int fd)
{
    struct sockaddr_in address = {0};

    return getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)})
               ?: ntohs(address.sin_port);
}

static void datagrams(void)
{
    struct pair pair = datagram_pair();
    struct sockaddr_in nowhere = loopback(0), foreign = {AF_INET, 0, {inet_addr("192.0.2.1")}};
    int fd = udp();

    SHOW(send(pair.client, "abcdef", 6, 0));
    SHOW(send(pair.client, "", 0, 0));
    SHOW(recv(pair.server, bytes, 2, MSG_PEEK | MSG_TRUNC));
    SHOW(recv(pair.server, bytes, 2, 0));
    SHOW(recv(pair.server, bytes, 2, 0));
    SHOW(send(pair.client, "a", 1, MSG_OOB));
    SHOW(send(pair.server, "a", 1, 0));
    SHOW(sendto(pair.server, "a", 1, 0, (struct sockaddr *)&nowhere, sizeof(nowhere)));
    SHOW(shutdown(pair.server, SHUT_RD));
    SHOW(recv(pair.server, bytes, 2, 0));
    SHOW(recv(pair.server, bytes, 2, MSG_DONTWAIT));
    close(pair.server);
    SHOW(send(pair.client, "a", 1, 0));
    SHOW(recv(pair.client, bytes, 1, 0));
    SHOW(shutdown(pair.client, SHUT_WR));
    SHOW(send(pair.client, "a", 1, 0));
    SHOW(connect(pair.client, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
    SHOW(own_port(pair.client));
    SHOW(bind(fd, (struct sockaddr *)&foreign, sizeof(foreign)));
    SHOW(set(fd, IPPROTO_IP, IP_FREEBIND, 1));
    SHOW(bind(fd, (struct sockaddr *)&foreign, sizeof(foreign)));
}

static void show_ancillary(int fd, size_t room)
{
    _Alignas(struct cmsghdr) unsigned char control[256];
    struct msghdr message = {NULL, 0, &(struct iovec){bytes, 9}, 1, control, room};

    SHOW(recvmsg(fd, &message, 0));
    SHOW(message.msg_flags);
    SHOW(message.msg_controllen);
    for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
        printf("level %d, type %d, length %zu:", c->cmsg_level, c->cmsg_type, c->cmsg_len);
        for (size_t i = 0; c->cmsg_level != SOL_SOCKET && CMSG_LEN(i) < c->cmsg_len; i++)
            printf(" %d", CMSG_DATA(c)[i]);
        putchar('\n');
    }
}

static void ancillary_data(void)
{
    struct pair pair = datagram_pair();
    struct {
        struct cmsghdr header;
        struct in_pktinfo info;
    } control = {{CMSG_LEN(sizeof(control.info)), IPPROTO_IP, IP_PKTINFO},
                 {.ipi_spec_dst = {inet_addr("127.0.0.9")}}};
    struct sockaddr_in from = {0};

    MUST(!set(with(pair.server, SO_TIMESTAMP), IPPROTO_IP, IP_PKTINFO, 1));
    MUST(!set(pair.server, IPPROTO_IP, IP_RECVTTL, 1) &&
         !set(pair.server, IPPROTO_IP, IP_RECVTOS, 1));
    MUST(!set(pair.client, IPPROTO_IP, IP_TTL, 9) && !set(pair.client, IPPROTO_IP, IP_TOS, 0x10));
    for (size_t room = 0; room <= 156; room += 52) {
        MUST(send(pair.client, "a", 1, 0) == 1);
        show_ancillary(pair.server, room);
    }
    SHOW(sendmsg(pair.client,
                 &(struct msghdr){NULL, 0, &(struct iovec){"b", 1}, 1, &control, sizeof(control)},
                 0));
    SHOW(recvfrom(pair.server, bytes, 9, 0, (struct sockaddr *)&from, &(socklen_t){sizeof(from)}));
    SHOW_TEXT(inet_ntoa(from.sin_addr));
}

static void many_at_once(void)
{
    struct pair pair = datagram_pair();
    struct iovec part = {bytes, 3};
    struct mmsghdr one = {{.msg_iov = &part, .msg_iovlen = 1}}, three[] = {one, one, one};

    SHOW(sendmmsg(pair.client, three, 2, 0));
    SHOW(recvmmsg(pair.server, three, 3, MSG_WAITFORONE, NULL));
    SHOW(sendmmsg(pair.client, three, 2, 0));
    SHOW(recvmmsg(pair.server, three, 3, 0, &(struct timespec){0}));
    if (!fork()) {
        settle();
        _exit(sendmmsg(pair.client, three, 2, 0) != 2);
    }
    SHOW(recvmmsg(pair.server, three, 3, 0, NULL));
    SHOW(three[2].msg_len);
}

static int epoll_events(int set)
{
    struct epoll_event event = {0};

    MUST(epoll_wait(set, &event, 1, 0) >= 0);
    return (int)event.events;
}

static int epoll_of(int fd, uint32_t events)
{
    int set = epoll_create1(0);

    MUST(!epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){events}));
    return set;
}

static void errors_are_polled(void)
{
    int fd = udp(), set = epoll_of(fd, EPOLLIN);
    char byte;

    MUST(!connect_to(fd, PORT));
    for (int round = 0; round < 3; round++) {
        SHOW(send(fd, "a", 1, 0));
        SHOW(ready(fd, 0, PATIENT_MS));
        SHOW(ready(fd, POLLIN | POLLOUT, 0));
        SHOW(epoll_events(set));
        SHOW(recv(fd, &byte, 1, MSG_DONTWAIT));
        SHOW(ready(fd, POLLIN | POLLOUT, 0));
        SHOW(epoll_events(set));
    }
}

static void new_streams_are_polled(void)
{
    int client = tcp(), listener = tcp(), set = epoll_of(client, EPOLLIN | EPOLLOUT | EPOLLET);

    SHOW(ready(client, POLLIN, PATIENT_MS));
    SHOW(ready(client, POLLIN | POLLOUT | POLLRDHUP, 0));
    SHOW(epoll_events(set));
    SHOW(epoll_events(set));
    MUST(!bind_to(listener, PORT));
    SHOW(ready(listener, POLLIN | POLLOUT, 0));
    MUST(!listen(listener, 1));
    SHOW(ready(listener, POLLIN | POLLOUT, 0));
    MUST(!connect_to(client, PORT));
    SHOW(ready(client, POLLIN | POLLOUT | POLLRDHUP, 0));
    SHOW(epoll_events(set));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(options_of_tcp),
        CASE(options_of_tcp6),
        CASE(options_of_udp),
        CASE(options_that_are_not_ints),
        CASE(datagrams),
        CASE(ancillary_data),
        CASE(many_at_once),
        CASE(errors_are_polled),
        CASE(new_streams_are_polled),
    };

    return run_differential(cases, COUNT(cases), argv[1]);
}
