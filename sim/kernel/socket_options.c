/* Socket options. Most only tune a real stack: they are kept, given back, and change nothing. */
#include <netinet/tcp.h>

#include "shim/abi/clocks.h"
#include "sim/kernel/socket.h"

enum {
    MAX_OPTIONS = 128,             /* stored for one socket */
    DEFAULT_BUFFER_BYTES = 212992, /* net.core.rmem_default */
    SEGMENT_BYTES = 1448,          /* the MSS on Ethernet, with timestamps */
};

static struct stored_option *find(const struct socket *socket, int level, int name)
{
    for (size_t i = 0; i < socket->option_count; i++)
        if (socket->options[i].level == level && socket->options[i].name == name)
            return &socket->options[i];
    return NULL;
}

int socket_option(const struct socket *socket, int level, int name)
{
    const struct stored_option *option = find(socket, level, name);
    bool is_buffer = level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF);

    if (option)
        return is_buffer ? 2 * MIN(option->value, INT32_MAX / 2) : option->value;
    if (level == IPPROTO_TCP && name == TCP_MAXSEG)
        return SEGMENT_BYTES;
    return is_buffer ? DEFAULT_BUFFER_BYTES : 0;
}

static bool is_timeout(const uint64_t *args)
{
    return (int)args[1] == SOL_SOCKET &&
           ((int)args[2] == SO_RCVTIMEO || (int)args[2] == SO_SNDTIMEO);
}

long sys_setsockopt(struct thread *thread, const uint64_t *args)
{
    struct socket *socket = call_socket(thread);
    struct stored_option new = {(int)args[1], (int)args[2], 0};
    struct timeval span;

    if (!socket)
        return -ENOTSOCK;
    if (is_timeout(args)) {
        if (PEEK(thread, args[3], span))
            return -EFAULT;
        socket->timeouts_ns[new.name == SO_SNDTIMEO] =
            timerisset(&span) ? timespec_ns(&(struct timespec){span.tv_sec, span.tv_usec * 1000})
                              : NEVER;
        return 0;
    }
    if ((new.level == IPPROTO_IP &&new.name == IP_ADD_MEMBERSHIP) ||
        (new.level == IPPROTO_IPV6 &&new.name == IPV6_ADD_MEMBERSHIP))
        return unsupported(thread, ENODEV, "IP multicast on a socket");
    if (peek(thread->process, args[3], &new.value, MIN((socklen_t)args[4], sizeof(new.value))))
        return -EFAULT;

    struct stored_option *old = find(socket, new.level, new.name);

    if (old)
        *old = new;
    else if (socket->option_count < MAX_OPTIONS)
        APPEND(socket->options, socket->option_count, new);
    return 0;
}

static int value_of(struct socket *socket, int level, int name)
{
    switch (level == SOL_SOCKET ? name : 0) {
    case SO_ERROR:
        return (int)-socket_take_error(socket);
    case SO_TYPE:
        return socket->type;
    case SO_DOMAIN:
        return socket->family;
    case SO_PROTOCOL:
        return socket->protocol;
    case SO_ACCEPTCONN:
        return socket->state == SOCKET_LISTENING;
    default:
        return socket_option(socket, level, name);
    }
}

long sys_getsockopt(struct thread *thread, const uint64_t *args)
{
    struct socket *socket = call_socket(thread);
    int level = (int)args[1], name = (int)args[2];

    if (!socket)
        return -ENOTSOCK;
    if (is_timeout(args)) {
        uint64_t span_ns = socket->timeouts_ns[name == SO_SNDTIMEO];
        struct timeval span = timeval_of(span_ns == NEVER ? 0 : span_ns);

        return give_address(thread, args[3], args[4], &span, sizeof(span));
    }
    if (level == IPPROTO_IP && name == IP_OPTIONS)
        return give_address(thread, args[3], args[4], "", 0);

    int value[2] = {value_of(socket, level, name)};

    return give_address(thread, args[3], args[4], value,
                        level == SOL_SOCKET && name == SO_LINGER ? sizeof(value)
                                                                 : sizeof(value[0]));
}
