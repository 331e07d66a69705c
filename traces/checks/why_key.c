/* Why an lkey or an rkey did not allow an access. See why.h. */
#include <byteswap.h>

#include "traces/checks/phrases.h"
#include "traces/checks/special_mrs.h"
#include "traces/checks/why.h"

struct key_access {
    const struct model_object *through; /* the QP or SRQ, on the host that has the memory */
    bool remote;
    uint64_t key, addr, length, rights;
};

static bool covers(const struct model_mr *mr, uint64_t addr, uint64_t length)
{
    return addr >= mr->attr.iova && length <= mr->attr.length &&
           addr - mr->attr.iova <= mr->attr.length - length;
}

static const char *format_key(char *text, const struct key_access *access)
{
    return format_text(text, "%s 0x%" PRIx64, access->remote ? "rkey" : "lkey", access->key);
}

#define key_text(access) format_key(TEXT_BUFFER, access)

static void describe_mr(struct finding *finding, enum check kind, const struct model_mr *mr)
{
    finding_set_kind(finding, kind);
    finding_explain(finding,
                    "That region of host%u is 0x%" PRIx64 " to 0x%" PRIx64 " (%s), with %s.",
                    mr->base.created.host, mr->attr.iova, mr->attr.iova + mr->attr.length,
                    counted(mr->attr.length, "byte"), access_text(mr->attr.access));
    finding_relate(finding, "registered", mr->base.created);
}

/* If another MR of the process covers the range, its key is probably the one that was meant. */
static void suggest_key(struct checks *checks, struct finding *finding,
                        const struct key_access *access)
{
    EACH_OBJECT (checks, mr, mr, OBJ_MR) {
        if (mr->base.process != access->through->process ||
            !covers(mr, access->addr, access->length))
            continue;

        uint32_t key = (uint32_t)(access->remote ? mr->attr.rkey : mr->attr.lkey);

        if (key == access->key)
            continue;
        finding_explain(finding, "The range lies in a region whose %s is 0x%x%s.",
                        access->remote ? "rkey" : "lkey", key,
                        bswap_32(key) == access->key ? ": the same bytes, in the other order" : "");
        finding_relate(finding,
                       finding->kind == CHECK_STALE_KEY ? "registered anew" : "range registered",
                       mr->base.created);
        return;
    }
}

static bool why_mw(struct finding *finding, const struct key_access *access)
{
    const struct model_mr *mw =
        access->remote ? model_sibling(access->through, OBJ_MW, mw_id(access->key)) : NULL;

    if (!mw)
        return false;
    if (mw->base.destroyed.event || mw->invalidated.event || mw->attr.rkey != access->key) {
        finding_set_kind(finding, CHECK_STALE_KEY);
        finding_explain(
            finding, "%s is that of a memory window, which has been %s.", key_text(access),
            mw->base.destroyed.event ? "deallocated"
            : mw->invalidated.event  ? "invalidated"
                                     : phrase("bound anew, with rkey 0x%" PRIx64, mw->attr.rkey));
        finding_relate(finding, "revoked",
                       mw->base.destroyed.event ? mw->base.destroyed : mw->invalidated);
    } else {
        finding_set_kind(finding, CHECK_OUT_OF_RANGE);
        finding_explain(
            finding,
            "%s is that of a memory window, whose binding does not allow %s at 0x%" PRIx64 ".",
            key_text(access), counted(access->length, "byte"), access->addr);
    }
    finding_relate(finding, "window bound", mw->bound);
    return true;
}

static void why_range(struct checks *checks, struct finding *finding,
                      const struct key_access *access, const struct model_mr *mr)
{
    uint64_t offset = access->addr - mr->attr.iova;

    finding_explain(finding, "The %s at 0x%" PRIx64 " %s the region of %s.",
                    counted(access->length, "byte"), access->addr,
                    offset < mr->attr.length
                        ? phrase("run %s past the end of",
                                 counted(offset + access->length - mr->attr.length, "byte"))
                        : "lie outside",
                    key_text(access));
    describe_mr(finding, CHECK_OUT_OF_RANGE, mr);
    if (explain_origin(finding, mr, access->addr))
        return;
    if (access->addr < mr->attr.length && access->addr < mr->attr.iova)
        finding_explain(finding,
                        "The address looks like an offset, and must be the virtual address.");
    else if (covers(mr, bswap_64(access->addr), 1))
        finding_explain(finding, "With its bytes in the other order, the address would be right.");
    suggest_key(checks, finding, access);
}

static bool why_access(struct checks *checks, struct finding *finding,
                       const struct key_access *access, uint64_t posted_event)
{
    const struct model_mr *mr = map_get(&access->through->process->host->keys, access->key);

    /* On a real device an error is seen late, when the MR may rightly have been deregistered. */
    if (mr && mr->base.destroyed.event && !mr->base.abandoned &&
        (checks->config.simulated || mr->base.destroyed.event < posted_event ||
         (covers(mr, access->addr, access->length) && !(access->rights & ~mr->attr.access)))) {
        finding_explain(finding, "%s is stale: its region was %s %s the request was posted.",
                        key_text(access),
                        mr->reregistered ? "given new keys by ibv_rereg_mr" : "deregistered",
                        mr->base.destroyed.event < posted_event ? "before" : "after");
        describe_mr(finding, CHECK_STALE_KEY, mr);
        finding_relate(finding, mr->reregistered ? "reregistered" : "deregistered",
                       mr->base.destroyed);
        suggest_key(checks, finding, access);
    } else if (mr && mr->base.abandoned && mr->base.process != access->through->process) {
        finding_explain(finding, "%s is stale: it belonged to a process that has ended.",
                        key_text(access));
        describe_mr(finding, CHECK_STALE_KEY, mr);
        suggest_key(checks, finding, access);
    } else if (!mr) {
        if (why_mw(finding, access))
            return true;
        finding_set_kind(finding, CHECK_WRONG_KEY);
        finding_explain(finding, "host%u has no region with %s.", access->through->created.host,
                        key_text(access));
        if (access->remote && map_get(&model_get_host(checks, finding->at.host)->keys, access->key))
            finding_explain(finding, "That is a key of the sender's own memory.");
        suggest_key(checks, finding, access);
    } else if (access->key != (access->remote ? mr->attr.rkey : mr->attr.lkey)) {
        finding_explain(finding, "%s is the region's %s; its %s is 0x%" PRIx64 ".",
                        key_text(access), access->remote ? "lkey" : "rkey",
                        access->remote ? "rkey" : "lkey",
                        access->remote ? mr->attr.rkey : mr->attr.lkey);
        describe_mr(finding, CHECK_LOCAL_KEY, mr);
    } else if (mr->base.process != access->through->process ||
               mr->base.context != access->through->context || mr->base.pd != access->through->pd) {
        finding_explain(finding, "The region of %s is in another protection domain than %s.",
                        key_text(access), object_text(access->through));
        if (mr->base.process != access->through->process)
            finding_explain(finding, "Another process registered it.");
        else if (mr->base.device && access->through->device &&
                 mr->base.device != access->through->device)
            finding_explain(finding, "It is registered with %s, and the queue is on %s.",
                            mr->base.device->name, access->through->device->name);
        else if (mr->base.context != access->through->context)
            finding_explain(finding, "The two come from different calls of ibv_open_device.");
        describe_mr(finding, CHECK_WRONG_KEY, mr);
        finding_relate(finding, "queue created", access->through->created);
    } else if (!covers(mr, access->addr, access->length)) {
        why_range(checks, finding, access, mr);
    } else if (access->rights & ~mr->attr.access) {
        finding_explain(finding, "The region of %s lacks %s.", key_text(access),
                        access_text(access->rights));
        describe_mr(finding, CHECK_MISSING_ACCESS, mr);
    } else {
        return why_fault_failed(finding, mr, access->addr, access->length, posted_event);
    }
    return true;
}

bool why_local_keys(struct checks *checks, struct finding *finding,
                    const struct model_object *owner, const struct model_wr *wr)
{
    uint64_t rights = wr->receive || wr_is_rd_atomic(wr) ? IBV_ACCESS_LOCAL_WRITE : 0;

    for (const struct model_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++)
        if (sge->length && why_access(checks, finding,
                                      &(struct key_access){owner, false, sge->lkey, sge->addr,
                                                           sge->length, rights},
                                      wr->posted.event))
            return true;
    return false;
}

uint64_t remote_rights(const struct model_wr *wr)
{
    return wr->receive ? 0 : opcode_info(wr->attr.opcode)->remote_access;
}

bool why_remote_key(struct checks *checks, struct finding *finding, const struct model_qp *peer,
                    const struct model_wr *wr)
{
    uint64_t rights = remote_rights(wr);

    return rights && wr->attr.length &&
           why_access(checks, finding,
                      &(struct key_access){&peer->base, true, wr->attr.rkey, wr->attr.remote_addr,
                                           rights == IBV_ACCESS_REMOTE_ATOMIC ? ATOMIC_BYTES
                                                                              : wr->attr.length,
                                           rights},
                      wr->posted.event);
}
