/*
 * Virtual descriptors in SCM_RIGHTS messages. The kernel passes them, and the supervisor is told.
 */
#include "shim/abi/fd_passing.h"

#include "shim/abi/virtual_files.h"
#include "shim/sim/process/files.h"

static void note_sent(int fd)
{
    if (fd_is_virtual(fd))
        notify_supervisor(&(struct trapped_call){.number = SYSCALL_FD_SENT, .args = {fd}});
}

static void note_received(int fd, bool peeked)
{
    struct fd_message message;

    RAW(SYS_sendmsg, FD_PASSING, fd_message_init(&message, &fd, 1), MSG_DONTWAIT);
    if (notify_supervisor(
            &(struct trapped_call){.number = SYSCALL_FD_RECEIVED, .args = {fd, peeked}}) == 1)
        fd_set_virtual(fd, true);
}

static void note_message(struct msghdr *message, bool sent, bool peeked)
{
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        const int *fds = (const int *)CMSG_DATA(header);

        if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= header->cmsg_len; i++) {
            if (sent)
                note_sent(fds[i]);
            else
                note_received(fds[i], peeked);
        }
    }
}

void note_passed_fds(const struct trapped_call *call, long result)
{
    if (call->number == SYS_sendmsg || call->number == SYS_recvmsg)
        note_message((struct msghdr *)call->args[1], call->number == SYS_sendmsg,
                     call->args[2] & MSG_PEEK);
    if (call->number == SYS_sendmmsg || call->number == SYS_recvmmsg)
        for (long i = 0; i < result; i++)
            note_message(&((struct mmsghdr *)call->args[1])[i].msg_hdr,
                         call->number == SYS_sendmmsg, call->args[3] & MSG_PEEK);
}
