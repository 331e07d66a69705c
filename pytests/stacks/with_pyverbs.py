"""usage: with_pyverbs.py [SERVER]. The server echoes the client's messages, over rdma_cm."""

import sys

from pyverbs.cmid import CMID, AddrInfo
from pyverbs.cm_enums import RAI_PASSIVE, RDMA_PS_TCP
from pyverbs.cq import cqe_status_to_str
from pyverbs.enums import IBV_SEND_SIGNALED
from pyverbs.qp import QPCap, QPInitAttr

ROUNDS, BYTES = 10, 8


def check(completion):
    if completion.status:
        sys.exit(f"failed: {cqe_status_to_str(completion.status)}")


def send(link, region, data):
    region.write(data, BYTES)
    link.post_send(region, flags=IBV_SEND_SIGNALED)
    check(link.get_send_comp())


def receive(link, region):
    check(link.get_recv_comp())
    data = region.read(BYTES, 0)
    link.post_recv(region)
    return data


def main(server=None):
    queues = QPInitAttr(cap=QPCap(max_send_wr=2, max_recv_wr=2))
    if server:
        link = CMID(AddrInfo(dst=server, dst_service="7000", port_space=RDMA_PS_TCP), queues)
    else:
        listener = CMID(AddrInfo(src="0.0.0.0", src_service="7000", port_space=RDMA_PS_TCP,
                                 flags=RAI_PASSIVE), queues)
        listener.listen()
        link = listener.get_request()
    incoming, outgoing = link.reg_msgs(BYTES), link.reg_msgs(BYTES)
    link.post_recv(incoming)
    link.connect() if server else link.accept()
    for number in range(ROUNDS):
        if server:
            send(link, outgoing, b"%08d" % number)
            assert receive(link, incoming) == b"%08d" % number
        else:
            send(link, outgoing, receive(link, incoming))
    print(f"rounds={ROUNDS}")
    link.disconnect()


main(*sys.argv[1:])
