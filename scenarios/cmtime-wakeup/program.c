/* A server that hands connect requests to a worker. */
#include <pthread.h>

#include "common.h"

enum { CONNECTIONS = 6 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t nonempty = PTHREAD_COND_INITIALIZER;
static struct rdma_cm_id *requests[CONNECTIONS];
static size_t added, taken;

static void *accept_all(void *unused)
{
    for (int i = 0; i < CONNECTIONS; i++) {
        struct ibv_qp_init_attr attr = qp_wanted();

        pthread_mutex_lock(&lock);
        while (taken == added && !pthread_cond_wait(&nonempty, &lock) && fixed)
            continue;

        struct rdma_cm_id *request = requests[taken++];

        pthread_mutex_unlock(&lock);
        MUST(!rdma_create_qp(request, NULL, &attr) && !rdma_accept(request, NULL));
    }
    return NULL;
}

void serve(void)
{
    pthread_t worker;

    cm_listen();
    MUST(!pthread_create(&worker, NULL, accept_all, NULL));
    for (int established = 0; established < CONNECTIONS;) {
        struct rdma_cm_event *event = cm_next();

        established += event->event == RDMA_CM_EVENT_ESTABLISHED;
        if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
            pthread_mutex_lock(&lock);
            requests[added++] = event->id;
            pthread_mutex_unlock(&lock);
            pthread_cond_signal(&nonempty);
        }
        rdma_ack_cm_event(event);
    }
    pthread_join(worker, NULL);
    cm_await(RDMA_CM_EVENT_DISCONNECTED);
}

void call(void)
{
    for (int i = 0; i < CONNECTIONS; i++) {
        cm_begin();
        cm_connect();
    }
}
