/* TCP: ports, connections and their ends. See differential.h. */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "differential.h"

static char bytes[1 << 16];

static int set_linger(int fd, int seconds)
{
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, seconds},
                      sizeof(struct linger));
}

static int state_of(int fd)
{
    struct tcp_info info;

    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)})
               ?: info.tcpi_state;
}

static int count_of(int fd, unsigned long request)
{
    int count;

    return ioctl(fd, request, &count) ?: count;
}

static int peer_name(int fd)
{
    return getpeername(fd, (struct sockaddr *)bytes, &(socklen_t){sizeof(struct sockaddr_in)});
}

static long fill(int fd)
{
    long total = 0;

    for (int round = 0; round < 2; round++, settle())
        for (long sent; total < 1 << 26 && (sent = send(fd, bytes, 1024, MSG_DONTWAIT)) > 0;)
            total += sent;
    return total;
}

static void accepted_socket_holds_the_port(void)
{
    pair_on(PORT);
    SHOW(bind_to(tcp(), PORT));
    SHOW(bind_to(with(tcp(), SO_REUSEADDR), PORT));
    SHOW(bind_to(udp(), PORT));
    connected(listening(with(tcp(), SO_REUSEADDR), PORT + 1), PORT + 1);
    SHOW(bind_to(tcp(), PORT + 1));
    SHOW(listening(with(tcp(), SO_REUSEADDR), PORT + 1) > 0);
}

static void close_in_order(int first, int second)
{
    close(first);
    settle();
    close(second);
    settle();
}

static void time_wait(void)
{
    struct pair pair = pair_on(PORT);

    close_in_order(pair.server, pair.client);
    SHOW(bind_to(tcp(), PORT));
    SHOW(bind_to(with(tcp(), SO_REUSEADDR), PORT));
    pair = pair_on(PORT + 1);
    close_in_order(pair.client, pair.server);
    SHOW(bind_to(tcp(), PORT + 1));
    pair = connected(listening(with(tcp(), SO_REUSEADDR), PORT + 2), PORT + 2);
    close_in_order(pair.server, pair.client);
    SHOW(bind_to(tcp(), PORT + 2));
    SHOW(bind_to(with(tcp(), SO_REUSEADDR), PORT + 2));
    pair = pair_on(PORT + 3);
    set_linger(pair.server, 0);
    close_in_order(pair.server, pair.client);
    SHOW(bind_to(tcp(), PORT + 3));
    pair = pair_on(PORT + 4);
    close(pair.server);
    SHOW(write(pair.client, "x", 1));
    settle();
    SHOW(bind_to(tcp(), PORT + 4));
}

static void sharing_a_port(void)
{
    int a = with(tcp(), SO_REUSEADDR), b = with(tcp(), SO_REUSEADDR);

    SHOW(bind_to(a, PORT));
    SHOW(bind_to(a, PORT + 1));
    SHOW(bind_to(b, PORT));
    SHOW(listen(a, 1));
    SHOW(listen(b, 1));
    SHOW(bind_to(with(tcp(), SO_REUSEADDR), PORT));
    a = listening(with(tcp(), SO_REUSEPORT), PORT + 1);
    b = listening(with(tcp(), SO_REUSEPORT), PORT + 1);
    MUST(!listen(a, 64) && !listen(b, 64));
    for (int i = 0; i < 60; i++)
        MUST(!connect_to(tcp(), PORT + 1));
    SHOW(ready(a, POLLIN, 0));
    SHOW(ready(b, POLLIN, 0));
}

static void both_families(void)
{
    struct sockaddr_in6 any = {AF_INET6, htons(PORT)};
    int dual = socket(AF_INET6, SOCK_STREAM, 0), only = socket(AF_INET6, SOCK_STREAM, 0);

    SHOW(bind(dual, (struct sockaddr *)&any, sizeof(any)) || listen(dual, 1));
    SHOW(set(dual, IPPROTO_IPV6, IPV6_V6ONLY, 1));
    SHOW(bind_to(tcp(), PORT));
    SHOW(connect_to(tcp(), PORT));
    any.sin6_port = htons(PORT + 1);
    SHOW(set(only, IPPROTO_IPV6, IPV6_V6ONLY, 1));
    SHOW(bind(only, (struct sockaddr *)&any, sizeof(any)) || listen(only, 1));
    SHOW(connect_to(tcp(), PORT + 1));
    SHOW(bind_to(tcp(), PORT + 1));
}

static void accepted_socket_inherits_options(void)
{
    int listener = with(tcp(), SO_KEEPALIVE);

    MUST(!set(listener, IPPROTO_TCP, TCP_NODELAY, 1) &&
         !set(listener, SOL_SOCKET, SO_RCVBUF, 9000));
    MUST(!set(listener, IPPROTO_TCP, TCP_KEEPIDLE, 17) && !set_linger(listener, 0));
    fcntl(listener, F_SETFL, O_NONBLOCK);

    struct pair pair = connected(listening(listener, PORT), PORT);

    SHOW(get(pair.server, SOL_SOCKET, SO_KEEPALIVE));
    SHOW(get(pair.server, SOL_SOCKET, SO_RCVBUF));
    SHOW(get(pair.server, SOL_SOCKET, SO_ACCEPTCONN));
    SHOW(get(pair.server, IPPROTO_TCP, TCP_NODELAY));
    SHOW(get(pair.server, IPPROTO_TCP, TCP_KEEPIDLE));
    SHOW(fcntl(pair.server, F_GETFL) & O_NONBLOCK);
    close(pair.server);
    SHOW(read(pair.client, bytes, 1));
}

static void reset(void)
{
    struct pair pair = pair_on(PORT);

    SHOW(write(pair.client, "ab", 2));
    set_linger(pair.client, 0);
    close(pair.client);
    settle();
    SHOW(ready(pair.server, POLLIN | POLLOUT | POLLRDHUP, 0));
    SHOW(peer_name(pair.server));
    SHOW(read(pair.server, bytes, 9));
    SHOW(read(pair.server, bytes, 9));
    SHOW(read(pair.server, bytes, 9));
    SHOW(write(pair.server, "x", 1));
    SHOW(shutdown(pair.server, SHUT_WR));
    pair = pair_on(PORT + 1);
    close(pair.server);
    SHOW(write(pair.client, "x", 1));
    settle();
    SHOW(read(pair.client, bytes, 1));
    SHOW(get(pair.client, SOL_SOCKET, SO_ERROR));
    SHOW(write(pair.client, "x", 1));
}

static void half_close(void)
{
    struct pair pair = pair_on(PORT);

    SHOW(state_of(tcp()));
    SHOW(state_of(listening(tcp(), PORT + 1)));
    SHOW(state_of(pair.client));
    SHOW(shutdown(pair.client, SHUT_WR));
    SHOW(read(pair.server, bytes, 1));
    SHOW(ready(pair.server, POLLIN | POLLOUT | POLLRDHUP, 0));
    SHOW(write(pair.server, "abc", 3));
    SHOW(read(pair.client, bytes, 9));
    settle();
    SHOW(state_of(pair.client));
    SHOW(state_of(pair.server));
    SHOW(write(pair.client, "x", 1));
    SHOW(shutdown(pair.server, SHUT_WR));
    settle();
    SHOW(state_of(pair.client));
    SHOW(ready(pair.client, POLLIN | POLLOUT | POLLRDHUP, 0));
    SHOW(peer_name(pair.client));
    SHOW(shutdown(pair.client, SHUT_RDWR));
}

static void refused_and_tried_again(void)
{
    int fd = tcp(), quick = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    SHOW(connect_to(fd, PORT));
    SHOW(connect_to(quick, PORT));
    SHOW(ready(quick, POLLOUT, PATIENT_MS));
    SHOW(get(quick, SOL_SOCKET, SO_ERROR));
    SHOW(get(quick, SOL_SOCKET, SO_ERROR));
    listening(tcp(), PORT);
    SHOW(connect_to(fd, PORT));
    SHOW(ready(fd, POLLIN | POLLOUT, 0));
    SHOW(connect_to(fd, PORT));
    SHOW(listen(fd, 1));
}

static void backlog(void)
{
    int listener = listening(tcp(), PORT), late = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    MUST(!listen(listener, 1));
    SHOW(connect_to(tcp(), PORT));
    SHOW(connect_to(tcp(), PORT));
    SHOW(connect_to(late, PORT));
    SHOW(ready(late, POLLOUT, 50));
    SHOW(connect_to(late, PORT));
    SHOW(state_of(late));
    SHOW(accept(listener, NULL, NULL) > 0);
    SHOW(ready(late, POLLOUT, PATIENT_MS));
    SHOW(connect_to(late, PORT));
    close(listener);
    SHOW(read(late, bytes, 1));
}

static void wrong_states(void)
{
    int fd = tcp(), listener = listening(tcp(), PORT);

    SHOW(read(fd, bytes, 1));
    SHOW(write(fd, bytes, 1));
    SHOW(accept(fd, NULL, NULL));
    SHOW(accept(udp(), NULL, NULL));
    SHOW(listen(udp(), 1));
    SHOW(shutdown(fd, SHUT_RD));
    SHOW(shutdown(listener, 9));
    SHOW(accept4(listener, NULL, NULL, 1));
    SHOW(connect_to(listener, PORT));
    SHOW(count_of(listener, SIOCINQ));
    SHOW(lseek(fd, 0, SEEK_CUR));
    SHOW(pread(fd, bytes, 1, 0));
    SHOW(pwrite(fd, bytes, 1, 0));
    SHOW(fsync(fd));
    SHOW(ftruncate(fd, 0));
    SHOW(isatty(fd));
    SHOW(socket(AF_INET, SOCK_STREAM | 1 << 24, 0));
    SHOW(shutdown(listener, SHUT_RD));
    SHOW(accept(listener, NULL, NULL));
}

static void flags_of_a_read(void)
{
    struct pair pair = pair_on(PORT);

    SHOW(write(pair.client, "abcdefgh", 8));
    SHOW(count_of(pair.server, SIOCINQ));
    SHOW(recv(pair.server, bytes, 2, MSG_PEEK));
    SHOW(recv(pair.server, NULL, 3, MSG_TRUNC));
    SHOW(recv(pair.server, bytes, 9, MSG_PEEK | MSG_WAITALL | MSG_DONTWAIT));
    SHOW(recv(pair.server, bytes, 9, MSG_ERRQUEUE));
    SHOW(recv(pair.server, bytes, 9, MSG_WAITALL | MSG_DONTWAIT));
    SHOW_TEXT(bytes);
    MUST(!setsockopt(pair.server, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 10000},
                     sizeof(struct timeval)));
    SHOW(read(pair.server, bytes, 1));
}

static void low_water_mark(void)
{
    struct pair pair = pair_on(PORT);

    SHOW(set(pair.server, SOL_SOCKET, SO_RCVLOWAT, 4));
    SHOW(write(pair.client, "ab", 2));
    SHOW(ready(pair.server, POLLIN, 10));
    SHOW(write(pair.client, "cde", 3));
    SHOW(ready(pair.server, POLLIN, PATIENT_MS));
    SHOW(read(pair.server, bytes, 4));
    SHOW(ready(pair.server, POLLIN, 0));
    if (!fork()) {
        settle();
        _exit(write(pair.client, "fghi", 4) != 4);
    }
    SHOW(read(pair.server, bytes, 9));
}

/* The receiver has room for far less than the sender holds, whenever its ACKs come. */
static struct pair small_pair(void)
{
    int listener = tcp();

    MUST(!set(listener, SOL_SOCKET, SO_RCVBUF, 8192));

    struct pair pair = connected(listening(listener, PORT), PORT);

    MUST(!set(pair.client, SOL_SOCKET, SO_SNDBUF, 65536));
    return pair;
}

static void small_buffers_fill(void)
{
    struct pair pair = small_pair();
    long total = fill(pair.client);

    SHOW(total > 32 << 10 && total < 256 << 10);
    SHOW(ready(pair.client, POLLOUT, 0));
    SHOW(count_of(pair.client, SIOCOUTQ) > 0);
    while (total > 0)
        total -= read(pair.server, bytes, sizeof(bytes));
    SHOW(ready(pair.client, POLLOUT, PATIENT_MS));
}

static void linger_waits_for_the_reader(void)
{
    struct pair pair = small_pair();
    long total = fill(pair.client), began_ms = now_ms();

    set_linger(pair.client, 1);
    SHOW(close(pair.client));
    SHOW(now_ms() - began_ms >= 990);
    for (long got; (got = read(pair.server, bytes, sizeof(bytes))) > 0;)
        total -= got;
    SHOW(total);
}

static void user_timeout_with_no_reader(void)
{
    struct pair pair = small_pair();

    SHOW(set(pair.client, IPPROTO_TCP, TCP_USER_TIMEOUT, 300));
    fill(pair.client);
    SHOW(ready(pair.client, 0, PATIENT_MS));
    SHOW(write(pair.client, "x", 1));
    SHOW(write(pair.client, "x", 1));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(accepted_socket_holds_the_port),
        CASE(time_wait),
        CASE(sharing_a_port),
        CASE(both_families),
        CASE(accepted_socket_inherits_options),
        CASE(reset),
        CASE(half_close),
        CASE(refused_and_tried_again),
        CASE(backlog),
        CASE(wrong_states),
        CASE(flags_of_a_read),
        CASE(low_water_mark),
        CASE(small_buffers_fill),
        CASE(linger_waits_for_the_reader),
        CASE(user_timeout_with_no_reader),
    };

    return run_differential(cases, COUNT(cases), argv[1]);
}
