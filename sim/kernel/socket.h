/*
 * IP and netlink sockets. They exist only in the supervisor, so nothing can reach a real network. A
 * segment names its sockets by id, because either may be closed while it travels.
 */
#ifndef SIM_KERNEL_SOCKET_H
#define SIM_KERNEL_SOCKET_H

#include "sim/fabric/cm.h"
#include "sim/kernel/file.h"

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
    bool urgent; /* an empty segment that marks where the peer sent urgent data */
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

struct stored_option {
    int level, name, value;
};

struct socket {
    struct file file;
    TAILQ_ENTRY(socket) link;
    struct host *host;
    int family, type, protocol;
    enum socket_state state;
    struct endpoint local, peer;
    bool holds_port;
    bool routed; /* its local address came from a connect, not from a bind */
    struct host *peer_host;
    uint32_t peer_socket;
    bool reported_connected; /* connect() has reported success */
    int error;               /* for SO_ERROR, or the next call */
    bool input_ended, output_ended;
    TAILQ_HEAD(, segment) input;
    size_t input_bytes, unread_bytes; /* the second counts what the peer has yet to read */
    TAILQ_HEAD(, socket) accepted;
    TAILQ_ENTRY(socket) in_accepted;
    uint64_t last_arrival_ns, timeouts_ns[2]; /* to receive, to send */
    struct stored_option *options;
    size_t option_count;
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
int socket_option(const struct socket *socket, int level, int name);
syscall_handler sys_getsockopt, sys_setsockopt;

/* ip.c */
int endpoint_read(const struct sockaddr_storage *address, socklen_t length,
                  struct endpoint *endpoint);
socklen_t endpoint_write(struct endpoint endpoint, int family, struct sockaddr_storage *address);
int ip_bind(struct socket *socket, struct endpoint local);
int ip_route(struct socket *socket, struct endpoint *to, struct endpoint *from, struct host **host);
struct socket *ip_receiver(const struct segment *segment, int type);
void ip_send(struct socket *socket /* or NULL */, struct segment *segment);
void ip_respond(const struct segment *segment, struct socket *from, enum segment_kind kind);
void ip_forget(struct socket *socket);

/* tcp.c, udp.c, netlink.c */
extern const struct file_ops tcp_ops, udp_ops, netlink_ops;
long tcp_connect(struct socket *socket, struct thread *thread, struct endpoint peer);
void tcp_arrive(struct segment *segment);
void udp_arrive(struct segment *segment);
long datagram_read(struct file *file, struct io *io);
unsigned datagram_readiness(const struct file *file);
syscall_handler sys_listen, sys_accept, sys_shutdown;

#endif
