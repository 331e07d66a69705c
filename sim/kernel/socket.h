/*
 * IP and netlink sockets. They exist only in the supervisor, so nothing can reach a real network. A
 * segment names its sockets by id, because either may be closed while it travels.
 */
#ifndef SIM_KERNEL_SOCKET_H
#define SIM_KERNEL_SOCKET_H

#include "sim/fabric/cm.h"
#include "sim/kernel/file.h"
#include "sim/kernel/socket_options.h"

/* Seeds pick choice points by these values, so changing one changes what a seed does. */
enum segment_kind {
    SEGMENT_SYN,
    SEGMENT_SYN_ACK,
    SEGMENT_DATA,
    SEGMENT_FIN,
    SEGMENT_RESET,
    SEGMENT_DATAGRAM
};

/* What travels between sockets, and then waits in the receiver's input. */
struct segment {
    struct timer arrival;
    TAILQ_ENTRY(segment) link;
    enum segment_kind kind;
    struct host *from_host, *to_host;
    uint32_t from_socket; /* a file id */
    uint32_t to_socket;   /* likewise; 0 where the port must be looked up */
    struct endpoint source, destination;
    bool urgent;      /* an empty segment that marks where the peer sent urgent data */
    uint8_t tos, ttl; /* a datagram's */
    unsigned retries; /* a SYN's */
    uint64_t time_ns; /* when it was held, or when it arrived */
    uint64_t sent;    /* from cpu_send() */
    size_t length, taken;
    uint8_t data[];
};

enum socket_state {
    SOCKET_NEW,
    SOCKET_LISTENING,
    SOCKET_CONNECTING,
    SOCKET_CONNECTED,
    SOCKET_CLOSED
};

_Static_assert(SOCKET_NEW < SOCKET_LISTENING && SOCKET_LISTENING < SOCKET_CONNECTING,
               "the states after SOCKET_LISTENING have a peer");

struct socket_options {
#define X(member, ...) int member;
    SOCKET_OPTIONS(X)
#undef X
    struct linger linger;
    uint64_t timeouts_ns[2]; /* to receive, to send */
    int interface;           /* SO_BINDTODEVICE, as an index; or 0 */
    bool uses_reno;          /* TCP_CONGESTION */
};

/* What a connection needs to notice that its peer has gone; see tcp_timers.c. */
struct liveness {
    struct timer timer;
    uint64_t heard_ns;   /* when the peer was last heard */
    uint64_t stalled_ns; /* since when a SYN or data waits for the peer, or NEVER */
    uint64_t probe_ns;   /* of the next keep-alive probe; 0 while the peer would respond */
    int probes;          /* that have had no response */
};

struct socket {
    struct file file;
    TAILQ_ENTRY(socket) link;
    struct host *host;
    int family, type, protocol;
    enum socket_state state;
    struct socket_options options; /* an accepted socket inherits them */
    int error;                     /* for SO_ERROR, or the next call */

    struct endpoint local, peer;
    bool holds_port;
    bool chose_port; /* the program did, so the socket keeps it when its connection ends */
    bool routed;     /* its local address came from a connect, not from a bind */

    bool input_ended, output_ended;
    TAILQ_HEAD(, segment) input;
    size_t input_bytes;
    uint64_t last_arrival_ns; /* of what it has sent */

    /* TCP only. */
    struct host *peer_host;
    uint32_t peer_socket;
    bool blocked_in_connect;
    bool reported_connected; /* connect() has reported success */
    bool got_fin, sent_fin_first;
    size_t unread_bytes;              /* that the peer has yet to read */
    size_t held_segments, held_bytes; /* that wait for the path to open */
    uint64_t sent_bytes, received_bytes;
    struct liveness liveness;

    TAILQ_HEAD(, socket) accepted;
    TAILQ_ENTRY(socket) in_accepted;
    unsigned accepted_count, backlog;
};

/* socket.c */
struct socket *socket_create(struct host *host, int family, int type, int protocol);
struct socket *socket_with_id(const struct run *run, uint32_t id);
struct socket *call_socket(struct thread *thread);
long socket_wait(struct socket *socket, struct thread *thread, int flags, bool sending);
long socket_take_error(struct socket *socket);
void socket_queue(struct socket *socket, struct segment *segment);
void socket_drop_first(struct socket *socket);
long socket_ioctl(struct file *file, struct thread *thread, unsigned request, uint64_t argument);
void socket_free(struct file *file);
struct segment *segment_create(size_t length);
long give_address(struct thread *thread, uint64_t address, uint64_t length_address,
                  const void *bytes, socklen_t length);
syscall_handler sys_socket, sys_bind, sys_connect, sys_name;

/* socket_options.c */
struct socket_options default_socket_options(void);
syscall_handler sys_getsockopt, sys_setsockopt;

/* ports.c. These return 0 or a negative errno. */
int port_bind(struct socket *socket, struct endpoint local);
int port_bind_implicitly(struct socket *socket); /* unless it has a port already */
int port_listen(struct socket *socket);
void port_hold(struct socket *socket); /* the one in `local`, with no check */
void port_release(struct socket *socket);
struct socket *port_receiver(const struct segment *segment, int type);
void time_wait_begin(const struct socket *socket);
void time_wait_restart(struct host *host, uint32_t socket_id);
void time_wait_cancel(struct host *host, uint32_t socket_id);
void time_wait_expire(struct host *host, uint64_t until_ns);

/* ip.c */
int endpoint_read(const struct sockaddr_storage *address, socklen_t length,
                  struct endpoint *endpoint);
socklen_t endpoint_write(struct endpoint endpoint, int family, struct sockaddr_storage *address);
struct in6_addr wildcard_address(int family);
int interface_with_address(const struct host *host, const struct in6_addr *address); /* or 0 */
int ip_route(struct socket *socket, struct thread *thread, struct endpoint *to,
             struct endpoint *from, struct host **host);
uint64_t ip_delay_ns(const struct host *from, const struct host *to);
int ip_path_mtu(const struct socket *socket);
bool ip_reaches_peer(const struct socket *socket);
void ip_send(struct socket *socket /* or NULL */, struct segment *segment);
void ip_respond(const struct segment *segment, struct socket *from, enum segment_kind kind);
void ip_drop_held(struct socket *socket);

/* Linux retransmits for this long; see tcp_retries2 in tcp(7). */
#define RETRANSMISSION_TIMEOUT_NS (924600 * MILLISECOND)

/* tcp.c */
extern const struct file_ops tcp_ops;
long tcp_connect(struct socket *socket, struct thread *thread, struct endpoint peer);
void tcp_transmit(struct socket *socket, struct segment *segment, enum segment_kind kind);
void tcp_arrive(struct segment *segment);
void tcp_fail(struct socket *socket, int error);      /* ends the connection, and sends nothing */
struct socket *tcp_peer(const struct socket *socket); /* NULL if it has gone */
syscall_handler sys_listen, sys_accept, sys_shutdown;

/* tcp_stream.c */
long tcp_read(struct file *file, struct io *io);
long tcp_write(struct file *file, struct io *io);
unsigned tcp_readiness(const struct file *file);
bool tcp_window_is_full(const struct socket *socket);
size_t tcp_unacknowledged_bytes(const struct socket *socket);

/* tcp_timers.c. Call it after anything that decides whether the peer would respond. */
void tcp_set_timer(struct socket *socket);

/* tcp_info.c */
struct tcp_info tcp_describe(const struct socket *socket);

/* udp.c and netlink.c */
extern const struct file_ops udp_ops, netlink_ops;
void udp_arrive(struct segment *segment);
long datagram_read(struct file *file, struct io *io);
unsigned datagram_readiness(const struct file *file);

/* ancillary.c. The second returns 0 or a negative errno. */
void ancillary_give(const struct socket *socket, const struct segment *datagram, struct io *io);
int ancillary_take(const struct socket *socket, const struct io *io, struct segment *datagram);

#endif
