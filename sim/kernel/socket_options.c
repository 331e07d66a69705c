/* getsockopt() and setsockopt(). Defaults, ranges and errors are those of Linux 6. */
#include "shim/abi/clocks.h"
#include "sim/kernel/interfaces.h"
#include "sim/kernel/socket.h"

enum {
    MAX_BUFFER_REQUEST = 212992, /* net.core.rmem_max and wmem_max, and a datagram socket's size */
    TCP_SEND_BUFFER_BYTES = 16384, /* what a new TCP socket reports; it grows by itself */
    TCP_RECEIVE_BUFFER_BYTES = 131072,
    MIN_MSS_BYTES = 536,
    CONGESTION_NAME_BYTES = 16,
    ECN_BITS = 3,          /* of the TOS byte; TCP keeps them for itself */
    MAX_OPTION_NAME = 255, /* Linux has none above this, at any level */
};

enum form { FLAG, NUMBER, NUMBER_OR_DEFAULT /* by -1 */, CLAMPED, BYTE, BUFFER, SEGMENT };

static const struct option_row {
    size_t offset;
    int level, name;
    enum form form;
    int initial, min, max;
} rows[] = {
#define X(member, ...) {offsetof(struct socket_options, member), __VA_ARGS__},
    SOCKET_OPTIONS(X)
#undef X
};

/* One call's arguments. */
struct option_call {
    struct thread *thread;
    struct socket *socket;
    int level, name;
    uint64_t address, length; /* for getsockopt(), the second is an address too */
};

#define KEY(level, name) ((uint64_t)(uint32_t)(level) << 32 | (uint32_t)(name))

static int *member_of(struct socket_options *options, const struct option_row *row)
{
    return (int *)((char *)options + row->offset);
}

struct socket_options default_socket_options(void)
{
    struct socket_options options = {.timeouts_ns = {NEVER, NEVER}};

    for (const struct option_row *row = rows; row < rows + COUNT(rows); row++)
        *member_of(&options, row) = row->initial;
    return options;
}

static const struct option_row *row_for(const struct option_call *call)
{
    for (const struct option_row *row = rows; row < rows + COUNT(rows); row++)
        if (row->level == call->level && row->name == call->name)
            return row;
    return NULL;
}

static bool has_level(const struct socket *socket, int level)
{
    if (level == SOL_SOCKET || socket->family == AF_NETLINK)
        return level == SOL_SOCKET || level == SOL_NETLINK;
    return level == IPPROTO_IP || level == socket->protocol ||
           (level == IPPROTO_IPV6 && socket->family == AF_INET6);
}

static long refuse(const struct option_call *call)
{
    if (call->name < 0 || call->name > MAX_OPTION_NAME)
        return -ENOPROTOOPT;
    return unsupported(call->thread, ENOPROTOOPT, "socket option %d at level %d", call->name,
                       call->level);
}

static long take(const struct option_call *call, void *value, size_t bytes)
{
    return call->length < bytes ? -EINVAL
                                : peek(call->thread->process, call->address, value, bytes);
}

/* At the IP level a single byte will do; see ip(7). */
static long take_int(const struct option_call *call, int *value)
{
    *value = 0;
    return take(call, value,
                call->level == IPPROTO_IP && call->length < sizeof(int) ? 1 : sizeof(int));
}

static long set_row(const struct option_call *call, const struct option_row *row)
{
    struct socket *socket = call->socket;
    int *member = member_of(&socket->options, row), value;
    long error = take_int(call, &value);

    if (error)
        return error;
    if (member == &socket->options.ipv6_only && socket->holds_port)
        return -EINVAL;
    if (row->form == FLAG)
        value = value != 0;
    else if (row->form == CLAMPED)
        value = value < 0 ? row->max : MIN(MAX(value, row->min), row->max);
    else if (row->form == BYTE)
        value &= UINT8_MAX;
    else if (row->form == BUFFER) /* doubled, as socket(7) says */
        value = MAX(2 * (int)MIN((unsigned)value, MAX_BUFFER_REQUEST), row->min);
    else if ((row->form == NUMBER_OR_DEFAULT && value == -1) || (row->form == SEGMENT && !value))
        value = row->initial;
    else if (value < row->min || value > row->max)
        return -EINVAL;
    if (socket->type == SOCK_STREAM &&
        (member == &socket->options.tos || member == &socket->options.traffic_class))
        value &= ~ECN_BITS;
    *member = value;
    return 0;
}

static long set_timeout(const struct option_call *call)
{
    uint64_t *timeout_ns = &call->socket->options.timeouts_ns[call->name == SO_SNDTIMEO];
    struct timeval span;
    long error = take(call, &span, sizeof(span));

    if (error)
        return error;
    if ((uint64_t)span.tv_usec >= SECOND / MICROSECOND)
        return -EDOM;
    if (span.tv_sec < 0 || !timerisset(&span))
        *timeout_ns = span.tv_sec < 0 ? 0 : NEVER;
    else
        *timeout_ns =
            timespec_ns(&(struct timespec){span.tv_sec, span.tv_usec * (long)MICROSECOND});
    return 0;
}

static long set_linger(const struct option_call *call)
{
    struct linger *linger = &call->socket->options.linger, new;
    long error = take(call, &new, sizeof(new));

    if (!error)
        *linger = (struct linger){new.l_onoff != 0, new.l_onoff ? new.l_linger : linger->l_linger};
    return error;
}

static long set_interface(const struct option_call *call)
{
    char name[IFNAMSIZ] = "";
    struct interface interface = {0};

    if (take(call, name, MIN(call->length, sizeof(name) - 1)))
        return -EFAULT;
    if (name[0] && !interface_named(call->socket->host, name, &interface))
        return -ENODEV;
    call->socket->options.interface = interface.index;
    return 0;
}

/* These two are what every kernel has. */
static long set_congestion(const struct option_call *call)
{
    char name[CONGESTION_NAME_BYTES] = "";

    if (take(call, name, MIN(call->length, sizeof(name) - 1)))
        return -EFAULT;
    if (strcmp(name, "reno") != 0 && strcmp(name, "cubic") != 0)
        return call->length ? -ENOENT : -EINVAL;
    call->socket->options.uses_reno = strcmp(name, "reno") == 0;
    return 0;
}

/* Programs give up when these fail, and most work without their effect. */
static long accept_without_effect(const struct option_call *call, const char *what)
{
    int value;

    return take_int(call, &value) ?: (value ? unsupported(call->thread, 0, "%s", what) : 0);
}

static long set_other(const struct option_call *call)
{
    switch (KEY(call->level, call->name)) {
    case KEY(SOL_SOCKET, SO_RCVTIMEO):
    case KEY(SOL_SOCKET, SO_SNDTIMEO):
        return set_timeout(call);
    case KEY(SOL_SOCKET, SO_LINGER):
        return set_linger(call);
    case KEY(SOL_SOCKET, SO_BINDTODEVICE):
        return set_interface(call);
    case KEY(IPPROTO_TCP, TCP_CONGESTION):
        return set_congestion(call);
    case KEY(SOL_SOCKET, SO_SNDBUFFORCE): /* a run must not depend on who starts it */
    case KEY(SOL_SOCKET, SO_RCVBUFFORCE):
    case KEY(SOL_SOCKET, SO_MARK):
        return -EPERM;
    case KEY(SOL_SOCKET, SO_ERROR): /* these can only be read */
    case KEY(SOL_SOCKET, SO_TYPE):
    case KEY(SOL_SOCKET, SO_DOMAIN):
    case KEY(SOL_SOCKET, SO_PROTOCOL):
    case KEY(SOL_SOCKET, SO_ACCEPTCONN):
    case KEY(SOL_SOCKET, SO_SNDLOWAT):
    case KEY(SOL_SOCKET, SO_INCOMING_NAPI_ID):
    case KEY(SOL_NETLINK, NETLINK_GET_STRICT_CHK): /* as before Linux 4.20: the program filters */
        return -ENOPROTOOPT;
    case KEY(IPPROTO_TCP, TCP_DEFER_ACCEPT):
        return accept_without_effect(call, "TCP_DEFER_ACCEPT");
    case KEY(IPPROTO_IP, IP_RECVERR):
    case KEY(IPPROTO_IPV6, IPV6_RECVERR):
        return accept_without_effect(call, "a socket's error queue");
    case KEY(SOL_NETLINK, NETLINK_ADD_MEMBERSHIP):
        return accept_without_effect(call, "netlink notifications");
    case KEY(IPPROTO_IP, IP_ADD_MEMBERSHIP):
    case KEY(IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP):
        return unsupported(call->thread, ENODEV, "IP multicast on a socket");
    default:
        return refuse(call);
    }
}

static struct option_call call_from(struct thread *thread, const uint64_t *args)
{
    return (struct option_call){thread, call_socket(thread), (int)args[1], (int)args[2], args[3],
                                args[4]};
}

long sys_setsockopt(struct thread *thread, const uint64_t *args)
{
    struct option_call call = call_from(thread, args);
    const struct option_row *row = row_for(&call);

    if (!call.socket || (int)call.length < 0)
        return call.socket ? -EINVAL : -ENOTSOCK;
    if (!has_level(call.socket, call.level))
        return -ENOPROTOOPT;
    call.length = (socklen_t)call.length;

    long result = row ? set_row(&call, row) : set_other(&call);

    if (call.socket->file.ops == &tcp_ops) {
        tcp_set_timer(call.socket);
        file_changed(&call.socket->file, false);
    }
    return result;
}

/* Unlike an address, an option that is cut short reports the shorter length. */
static long give(const struct option_call *call, const void *value, size_t bytes)
{
    int room;

    if (PEEK(call->thread, call->length, room))
        return -EFAULT;
    if (room < 0)
        return -EINVAL;
    room = MIN(room, (int)bytes);
    return poke(call->thread->process, call->address, value, (size_t)room)
               ?: POKE(call->thread, call->length, room);
}

static long give_int(const struct option_call *call, int value)
{
    return give(call, &value, sizeof(value));
}

static int row_value(struct socket *socket, const struct option_row *row)
{
    int value = *member_of(&socket->options, row);

    if (row->form == SEGMENT && socket->state == SOCKET_CONNECTED)
        return MIN(value ?: TCP_MSS_BYTES, TCP_MSS_BYTES);
    if (row->form == SEGMENT)
        return value ?: MIN_MSS_BYTES;
    if (row->form != BUFFER || value)
        return value;
    if (socket->file.ops != &tcp_ops)
        return MAX_BUFFER_REQUEST;
    return row->name == SO_SNDBUF ? TCP_SEND_BUFFER_BYTES : TCP_RECEIVE_BUFFER_BYTES;
}

static long give_timeout(const struct option_call *call)
{
    uint64_t span_ns = call->socket->options.timeouts_ns[call->name == SO_SNDTIMEO];
    struct timeval span = timeval_of(span_ns == NEVER ? 0 : span_ns);

    return give(call, &span, sizeof(span));
}

static long get_other(const struct option_call *call)
{
    struct socket *socket = call->socket;
    struct interface interface = {0};
    struct tcp_info info;

    switch (KEY(call->level, call->name)) {
    case KEY(SOL_SOCKET, SO_ERROR):
        return give_int(call, (int)-socket_take_error(socket));
    case KEY(SOL_SOCKET, SO_TYPE):
        return give_int(call, socket->type);
    case KEY(SOL_SOCKET, SO_DOMAIN):
        return give_int(call, socket->family);
    case KEY(SOL_SOCKET, SO_PROTOCOL):
        return give_int(call, socket->protocol);
    case KEY(SOL_SOCKET, SO_ACCEPTCONN):
        return give_int(call, socket->state == SOCKET_LISTENING);
    case KEY(SOL_SOCKET, SO_SNDLOWAT):
        return give_int(call, 1);
    case KEY(SOL_SOCKET, SO_INCOMING_NAPI_ID): /* as on an interface with no receive queues */
        return give_int(call, 0);
    case KEY(SOL_SOCKET, SO_RCVTIMEO):
    case KEY(SOL_SOCKET, SO_SNDTIMEO):
        return give_timeout(call);
    case KEY(SOL_SOCKET, SO_LINGER):
        return give(call, &socket->options.linger, sizeof(socket->options.linger));
    case KEY(SOL_SOCKET, SO_BINDTODEVICE):
        return give(call, interface.name,
                    interface_at(socket->host, socket->options.interface, &interface)
                        ? strlen(interface.name) + 1
                        : 0);
    case KEY(IPPROTO_IP, IP_OPTIONS):
        return give(call, "", 0);
    case KEY(IPPROTO_IP, IP_MTU):
    case KEY(IPPROTO_IPV6, IPV6_MTU):
        return socket->state == SOCKET_CONNECTED ? give_int(call, ip_path_mtu(socket)) : -ENOTCONN;
    case KEY(IPPROTO_TCP, TCP_CONGESTION):
        return give(call,
                    socket->options.uses_reno ? (char[CONGESTION_NAME_BYTES]){"reno"}
                                              : (char[CONGESTION_NAME_BYTES]){"cubic"},
                    CONGESTION_NAME_BYTES);
    case KEY(IPPROTO_TCP, TCP_INFO):
        info = tcp_describe(socket);
        return give(call, &info, sizeof(info));
    default:
        return refuse(call);
    }
}

long sys_getsockopt(struct thread *thread, const uint64_t *args)
{
    struct option_call call = call_from(thread, args);
    const struct option_row *row = row_for(&call);

    if (!call.socket)
        return -ENOTSOCK;
    if (!has_level(call.socket, call.level))
        return call.socket->family == AF_INET ? -EOPNOTSUPP : -ENOPROTOOPT;
    return row ? give_int(&call, row_value(call.socket, row)) : get_other(&call);
}
