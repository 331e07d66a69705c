/* Sessions that are set up over TCP, for calls over UD. */
#include "common.h"

struct session {
    bool connected;
};

static struct session *volatile session;

static struct ibv_ah *introduce(void)
{
    want.type = IBV_QPT_UD;
    open_device();
    if (!fixed)
        want.gid_index = 1;
    make_qp();
    swap_cards();

    struct ibv_ah_attr address = peer_address();

    return server ? NULL : ibv_create_ah(pd, &address);
}

void serve(void)
{
    char accepted = (char)(introduce() != NULL);

    if (!accepted)
        puts("cannot resolve the client's routing information");
    swap(&accepted, &(char){0}, 1);
}

void call(void)
{
    static struct session first;
    char accepted;

    session = &first;
    introduce();
    swap("", &accepted, 1);
    first.connected = accepted;
    if (!accepted)
        session = NULL;
    if (fixed && !session)
        fail("the server refused");
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): that is the reported bug
    puts(session->connected ? "connected" : "connecting");
}
