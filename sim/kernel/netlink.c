#include "sim/kernel/netlink.h"

enum {
    MAX_REQUEST_BYTES = 32 << 10, /* far more than any query needs */
    PADDING_BYTES = 64, /* lets a handler read its fixed header from a request that is too short */
};

struct nlmsghdr *netlink_reply_begin(struct netlink_exchange *exchange, unsigned type)
{
    struct nlmsghdr *reply =
        mnl_nlmsg_put_header(memset(exchange->buffer, 0, sizeof(exchange->buffer)));

    reply->nlmsg_type = (uint16_t)type;
    reply->nlmsg_flags = exchange->dump ? NLM_F_MULTI : 0;
    reply->nlmsg_seq = exchange->request->nlmsg_seq;
    reply->nlmsg_pid = exchange->socket->file.id;
    return reply;
}

void netlink_reply_send(struct netlink_exchange *exchange)
{
    struct segment *segment = segment_create(((struct nlmsghdr *)exchange->buffer)->nlmsg_len);

    assert(segment->length <= sizeof(exchange->buffer));
    memcpy(segment->data, exchange->buffer, segment->length);
    socket_queue(exchange->socket, segment);
}

const struct nlattr *netlink_attribute(const struct netlink_exchange *exchange, size_t header_bytes,
                                       unsigned type, enum mnl_attr_data_type form)
{
    const char *end = (const char *)exchange->request + exchange->request->nlmsg_len;

    for (const struct nlattr *attribute =
             mnl_nlmsg_get_payload_offset(exchange->request, header_bytes);
         mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
         attribute = mnl_attr_next(attribute))
        if (mnl_attr_get_type(attribute) == type && mnl_attr_validate(attribute, form) == 0)
            return attribute;
    return NULL;
}

static void serve_request(struct netlink_exchange *exchange)
{
    const struct nlmsghdr *request = exchange->request;

    exchange->dump = (request->nlmsg_flags & NLM_F_DUMP) != 0;

    int error = exchange->socket->protocol == NETLINK_ROUTE
                    ? route_netlink(exchange)
                    : run_of(exchange->thread)->kernel->driver->serve_netlink(exchange);

    if (!error && exchange->dump) {
        mnl_nlmsg_put_extra_header(netlink_reply_begin(exchange, NLMSG_DONE), sizeof(int));
        netlink_reply_send(exchange);
    } else if (error || request->nlmsg_flags & NLM_F_ACK) {
        exchange->dump = false;

        struct nlmsgerr *status =
            mnl_nlmsg_put_extra_header(netlink_reply_begin(exchange, NLMSG_ERROR), sizeof(*status));

        *status = (struct nlmsgerr){error, *request};
        netlink_reply_send(exchange);
    }
}

static long netlink_write(struct file *file, struct io *io)
{
    struct netlink_exchange exchange = {.socket = (struct socket *)file, .thread = io->thread};
    int left = (int)io->bytes;

    if (io->bytes > MAX_REQUEST_BYTES)
        return -EMSGSIZE;

    struct nlmsghdr *requests = xzalloc(io->bytes + PADDING_BYTES);
    int error = io_take(io, 0, requests, io->bytes);

    for (exchange.request = requests; !error && mnl_nlmsg_ok(exchange.request, left);
         exchange.request = mnl_nlmsg_next(exchange.request, &left))
        serve_request(&exchange);
    free(requests);
    return error ? error : (long)io->bytes;
}

const struct file_ops netlink_ops = {"a netlink socket", datagram_read, netlink_write, socket_ioctl,
                                     datagram_readiness, socket_free,   true};
