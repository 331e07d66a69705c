/* Why a key did not allow an access. */
#include <byteswap.h>

#include "traces/checks/model.h"

struct access {
    const struct seen *through; /* the QP or SRQ, on the host that has the memory */
    bool remote;
    uint64_t key, addr, length, rights;
};

static bool covers(const struct seen_mr *mr, uint64_t addr, uint64_t length)
{
    return addr >= mr->is.iova && length <= mr->is.length &&
           addr - mr->is.iova <= mr->is.length - length;
}

static const char *key_text(const struct access *access)
{
    return phrase("%s 0x%" PRIx64, access->remote ? "rkey" : "lkey", access->key);
}

static void describe(struct finding *finding, enum check kind, const struct seen_mr *mr)
{
    settle_kind(finding, kind);
    explain(finding, "That region of host%u is 0x%" PRIx64 " to 0x%" PRIx64 " (%s), with %s.",
            mr->it.created.host, mr->is.iova, mr->is.iova + mr->is.length,
            counted(mr->is.length, "byte"), access_text(mr->is.access));
    mark(finding, "registered", mr->it.created);
}

static void name_right_key(struct finding *finding, const struct access *access)
{
    EACH_THING (mr, mr, OBJ_MR) {
        if (mr->it.process != access->through->process || !covers(mr, access->addr, access->length))
            continue;

        uint32_t key = (uint32_t)(access->remote ? mr->is.rkey : mr->is.lkey);

        if (key == access->key)
            continue;
        explain(finding, "The range lies in a region whose %s is 0x%x%s.",
                access->remote ? "rkey" : "lkey", key,
                bswap_32(key) == access->key ? ": the same bytes, in the other order" : "");
        mark(finding, finding->kind == CHECK_STALE_KEY ? "registered anew" : "range registered",
             mr->it.created);
        return;
    }
}

static bool why_window(struct finding *finding, const struct access *access)
{
    const struct seen_mr *window =
        access->remote ? sibling(access->through, OBJ_MW, access->key >> 8) : NULL;

    if (!window)
        return false;
    if (window->it.destroyed.event || window->invalidated.event || window->is.rkey != access->key) {
        settle_kind(finding, CHECK_STALE_KEY);
        explain(finding, "%s is that of a memory window, which has been %s.", key_text(access),
                window->it.destroyed.event ? "deallocated"
                : window->invalidated.event
                    ? "invalidated"
                    : phrase("bound anew, with rkey 0x%" PRIx64, window->is.rkey));
        mark(finding, "revoked",
             window->it.destroyed.event ? window->it.destroyed : window->invalidated);
    } else {
        settle_kind(finding, CHECK_OUT_OF_RANGE);
        explain(finding,
                "%s is that of a memory window, whose binding does not allow %s at 0x%" PRIx64 ".",
                key_text(access), counted(access->length, "byte"), access->addr);
    }
    mark(finding, "window bound", window->bound);
    return true;
}

static void why_range(struct finding *finding, const struct access *access,
                      const struct seen_mr *mr)
{
    uint64_t offset = access->addr - mr->is.iova;

    explain(finding, "The %s at 0x%" PRIx64 " %s the region of %s.",
            counted(access->length, "byte"), access->addr,
            offset < mr->is.length
                ? phrase("run %s past the end of",
                         counted(offset + access->length - mr->is.length, "byte"))
                : "lie outside",
            key_text(access));
    describe(finding, CHECK_OUT_OF_RANGE, mr);
    if (access->addr < mr->is.length && access->addr < mr->is.iova)
        explain(finding, "The address looks like an offset, and must be the virtual address.");
    else if (covers(mr, bswap_64(access->addr), 1))
        explain(finding, "With its bytes in the other order, the address would be right.");
    name_right_key(finding, access);
}

static bool why_access(struct finding *finding, const struct access *access, uint64_t posted_event)
{
    const struct seen_mr *mr = map_get(&access->through->process->host->keys, access->key);

    /* On a real device an error is seen late, when the region may have gone for good reason. */
    if (mr && mr->it.destroyed.event && !mr->it.abandoned &&
        (model.setup.simulated || mr->it.destroyed.event < posted_event ||
         (covers(mr, access->addr, access->length) && !(access->rights & ~mr->is.access)))) {
        explain(finding, "%s is stale: its region was deregistered %s the request was posted.",
                key_text(access), mr->it.destroyed.event < posted_event ? "before" : "after");
        describe(finding, CHECK_STALE_KEY, mr);
        mark(finding, "deregistered", mr->it.destroyed);
        name_right_key(finding, access);
    } else if (mr && mr->it.abandoned && mr->it.process != access->through->process) {
        explain(finding, "%s is stale: it belonged to a process that has ended.", key_text(access));
        describe(finding, CHECK_STALE_KEY, mr);
        name_right_key(finding, access);
    } else if (!mr) {
        if (why_window(finding, access))
            return true;
        settle_kind(finding, CHECK_WRONG_KEY);
        explain(finding, "host%u has no region with %s.", access->through->created.host,
                key_text(access));
        if (access->remote && map_get(&host_numbered(finding->at.host)->keys, access->key))
            explain(finding, "That is a key of the sender's own memory.");
        name_right_key(finding, access);
    } else if (access->key != (access->remote ? mr->is.rkey : mr->is.lkey)) {
        explain(finding, "%s is the region's %s; its %s is 0x%" PRIx64 ".", key_text(access),
                access->remote ? "lkey" : "rkey", access->remote ? "rkey" : "lkey",
                access->remote ? mr->is.rkey : mr->is.lkey);
        describe(finding, CHECK_LOCAL_KEY, mr);
    } else if (mr->it.process != access->through->process ||
               mr->it.context != access->through->context || mr->it.pd != access->through->pd) {
        explain(finding, "The region of %s is in another protection domain than %s.",
                key_text(access), thing_text(access->through));
        describe(finding, CHECK_WRONG_KEY, mr);
        mark(finding, "queue created", access->through->created);
    } else if (!covers(mr, access->addr, access->length)) {
        why_range(finding, access, mr);
    } else if (access->rights & ~mr->is.access) {
        explain(finding, "The region of %s lacks %s.", key_text(access),
                access_text(access->rights));
        describe(finding, CHECK_MISSING_ACCESS, mr);
    } else {
        return false;
    }
    return true;
}

bool why_local_keys(struct finding *finding, const struct seen *owner, const struct seen_work *work)
{
    uint64_t rights = work->receive || work_fetches(work) ? IBV_ACCESS_LOCAL_WRITE : 0;

    for (const struct piece *piece = work->pieces; piece < work->pieces + work->piece_count;
         piece++)
        if (piece->length && why_access(finding,
                                        &(struct access){owner, false, piece->lkey, piece->addr,
                                                         piece->length, rights},
                                        work->posted.event))
            return true;
    return false;
}

uint64_t remote_rights(const struct seen_work *work)
{
    if (work->receive || work_is_send(work))
        return 0;
    if (work_fetches(work))
        return work->is.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ
                                                   : IBV_ACCESS_REMOTE_ATOMIC;
    return IBV_ACCESS_REMOTE_WRITE;
}

bool why_remote_key(struct finding *finding, const struct seen_qp *peer,
                    const struct seen_work *work)
{
    uint64_t rights = remote_rights(work);

    return rights && work->is.length &&
           why_access(finding,
                      &(struct access){&peer->it, true, work->is.rkey, work->is.remote_addr,
                                       rights == IBV_ACCESS_REMOTE_ATOMIC ? 8 : work->is.length,
                                       rights},
                      work->posted.event);
}
