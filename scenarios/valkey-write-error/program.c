/* A client whose write helper reports every failure as "try again". */
#include "common.h"

enum { REQUESTS = 5, RETRY_US = 10000 };

static int write_request(void)
{
    struct request request;
    struct ibv_send_wr *bad;

    prepare(&request, IBV_WR_SEND, 0, 8);
    errno = ibv_post_send(qp, &request.wr, &bad);
    if (!errno)
        return 0;
    if (!fixed)
        errno = EAGAIN;
    return -1;
}

void serve(void)
{
    char byte;

    make_qp();
    for (size_t i = 0; i < REQUESTS; i++)
        post_receive(i, 8);
    connect_qp();
    MUST(read(side_socket(), &byte, 1) <= 0); /* until the client has gone */
}

void call(void)
{
    connect_qp();
    for (int i = 0; i < REQUESTS; i++) {
        while (write_request()) {
            if (errno != EAGAIN) {
                printf("error writing to the server: %s\n", strerror(errno));
                return;
            }
            usleep(RETRY_US);
        }
        await(send_cq);
    }
}
