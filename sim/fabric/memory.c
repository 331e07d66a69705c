#include "sim/fabric/memory.h"

#include "sim/fabric/paging.h"
#include "sim/fabric/transport.h"

/* A key is a 24-bit index, which finds the MR or MW, above an 8-bit tag that must match. */
enum { TAG_BITS = 8, KEY_INDEXES = 1 << 24 };

/* These need IBV_ACCESS_LOCAL_WRITE as well; see ibv_reg_mr(3). */
#define REMOTE_MODIFY_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

int pd_create(struct nic *nic, struct pd **pd)
{
    int error = NIC_TAKE(nic, pds);

    if (error)
        return error;
    *pd = NEW(struct pd);
    (*pd)->nic = nic;
    return 0;
}

int pd_destroy(struct pd *pd)
{
    if (pd->users)
        return -EBUSY;
    pd->nic->used.pds--;
    free(pd);
    return 0;
}

int ah_create(struct pd *pd, const struct ibv_ah_attr *attr, struct ah **ah)
{
    struct path path;

    if (pd->nic->setup->link == LINK_IWARP)
        return -EOPNOTSUPP;

    int error = path_resolve(pd->nic, attr, &path);

    if (error || (error = NIC_TAKE(pd->nic, ahs)))
        return error;
    *ah = NEW(struct ah);
    **ah = (struct ah){pd, path};
    pd->users++;
    return 0;
}

void ah_destroy(struct ah *ah)
{
    ah->pd->nic->used.ahs--;
    ah->pd->users--;
    free(ah);
}

/* An index is reused only after all the others, so a stale key stays invalid. */
static uint32_t new_key(struct nic *nic, struct mr *mr)
{
    uint32_t index;

    do
        index = nic->next_key++ % KEY_INDEXES;
    while (!index || map_get(&nic->keys, index));
    map_put(&nic->keys, index, mr);
    /* The tags of a host's devices differ, so that one's key is not valid on another by chance. */
    return index << TAG_BITS | (uint8_t)(hash64(nic->node->number, index) + nic->index);
}

static struct mr *find_key(const struct nic *nic, uint32_t key)
{
    return map_get(&nic->keys, key >> TAG_BITS);
}

struct mr *mr_with_lkey(const struct nic *nic, uint32_t lkey)
{
    struct mr *mr = find_key(nic, lkey);

    return mr && !mr->mw_type && mr->lkey == lkey ? mr : NULL;
}

int mr_check_access(const struct nic *nic, unsigned access)
{
    const unsigned known = IBV_ACCESS_LOCAL_WRITE | REMOTE_MODIFY_ACCESS | IBV_ACCESS_REMOTE_READ |
                           IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
                           IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

    if (access & ~known || (access & REMOTE_MODIFY_ACCESS && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return -EINVAL;
    if (access & (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB) &&
        !(nic->setup->features & FEATURE_ODP))
        return -EOPNOTSUPP;
    return 0;
}

static void give_keys(struct mr *mr)
{
    struct nic *nic = mr->pd->nic;

    mr->lkey = new_key(nic, mr);
    mr->rkey = nic->setup->quirks.lkey_is_rkey ? mr->lkey : new_key(nic, mr);
}

static void take_keys(const struct mr *mr)
{
    map_remove(&mr->pd->nic->keys, mr->lkey >> TAG_BITS);
    map_remove(&mr->pd->nic->keys, mr->rkey >> TAG_BITS);
}

int mr_create(struct pd *pd, uint64_t iova, uint64_t length, unsigned access, struct mr **mr)
{
    struct nic *nic = pd->nic;

    if (access & (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB) &&
        nic->setup->quirks.few_access_flags)
        return -EOPNOTSUPP;

    int error = length > nic->setup->limits.mr_bytes && !is_implicit_odp(iova, length, access)
                    ? -EINVAL
                    : NIC_TAKE(nic, mrs);

    if (error)
        return error;

    struct mr *new = *mr = NEW(struct mr);

    *new = (struct mr){.pd = pd,
                       .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
                       .length = length,
                       .access = access};
    give_keys(new);
    pd->users++;
    return 0;
}

void mr_set_memory(struct mr *mr, void *memory, const struct pager *pager)
{
    mr->pd->paged_mrs += (pager != NULL) - (mr->pager != NULL);
    mr->memory = memory;
    mr->pager = pager;
}

void mr_change(struct mr *mr, struct pd *pd, uint64_t iova, uint64_t length, unsigned access,
               bool new_keys)
{
    assert(!mr->bound_mws && pd->nic == mr->pd->nic);
    deferred_dma_flush(pd->nic->node);
    mr->pd->users--;
    mr->pd->paged_mrs -= mr->pager != NULL;
    pd->users++;
    pd->paged_mrs += mr->pager != NULL;
    mr->pd = pd;
    mr->iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
    mr->length = length;
    mr->access = access;
    if (new_keys) {
        take_keys(mr);
        give_keys(mr);
    }
}

int mw_create(struct pd *pd, unsigned type, struct mr **mw)
{
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
        return -EINVAL;

    int error = pd->nic->setup->link == LINK_IWARP ? -EOPNOTSUPP : NIC_TAKE(pd->nic, mws);

    if (error)
        return error;

    struct mr *new = *mw = NEW(struct mr);

    *new = (struct mr){.pd = pd, .mw_type = type};
    new->lkey = new->rkey = new_key(pd->nic, new);
    pd->users++;
    return 0;
}

static void unbind(struct mr *mw)
{
    struct qp *qp = map_get(&mw->pd->nic->qps, mw->qpn);

    if (mw->bound_mr && mw->mw_type == IBV_MW_TYPE_2 && qp && qp->bound_mws)
        qp->bound_mws--;
    if (mw->bound_mr) {
        assert(mw->bound_mr->bound_mws);
        mw->bound_mr->bound_mws--;
    }
    mw->bound_mr = NULL;
}

int mr_destroy(struct mr *mr)
{
    struct nic *nic = mr->pd->nic;

    if (mr->bound_mws)
        return nic->setup->quirks.bound_mr_is_invalid ? -EINVAL : -EBUSY;
    deferred_dma_flush(nic->node);
    unbind(mr);
    take_keys(mr);
    mr_set_memory(mr, NULL, NULL);
    --*(mr->mw_type ? &nic->used.mws : &nic->used.mrs);
    mr->pd->users--;
    free(mr);
    return 0;
}

static bool covers(const struct mr *mr, uint64_t addr, uint64_t length)
{
    return addr >= mr->iova && length <= mr->length && addr - mr->iova <= mr->length - length;
}

static bool may_bind(const struct qp *qp, const struct wr_desc *wr, struct mr_range *range)
{
    struct mr *mr = mr_with_lkey(qp->nic, wr->mr_lkey);

    if (!mr || mr->pd != qp->pd || !(mr->access & IBV_ACCESS_MW_BIND) ||
        !covers(mr, wr->remote_addr, wr->length))
        return false;
    *range = (struct mr_range){mr, wr->remote_addr - mr->iova};
    return !(wr->access & REMOTE_MODIFY_ACCESS) || mr->access & IBV_ACCESS_LOCAL_WRITE;
}

/*
 * A type 1 MW may be bound again, and a length of 0 unbinds it. A type 2 MW must be unbound. The WR
 * gives only the tag of the new rkey.
 */
bool mw_bind(struct qp *qp, const struct wr_desc *wr)
{
    struct mr *mw = find_key(qp->nic, wr->mw_rkey);
    struct mr_range range = {0};

    if (!mw || !mw->mw_type || mw->pd != qp->pd ||
        (mw->mw_type == IBV_MW_TYPE_2 && (mw->bound_mr || !wr->length)) ||
        (wr->length && !may_bind(qp, wr, &range)))
        return false;
    unbind(mw);
    mw->rkey = mw->rkey >> TAG_BITS << TAG_BITS | (uint8_t)wr->rkey;
    mw->iova = wr->access & IBV_ACCESS_ZERO_BASED ? 0 : wr->remote_addr;
    mw->length = wr->length;
    mw->access = wr->access;
    mw->bound_mr = range.mr;
    mw->bound_offset = range.offset;
    mw->qpn = qp->qpn;
    qp->bound_mws += mw->mw_type == IBV_MW_TYPE_2;
    if (range.mr)
        range.mr->bound_mws++;
    return true;
}

/* Only a type 2 MW can be invalidated, and only through the QP that bound it. */
bool mw_invalidate(struct qp *qp, uint32_t rkey)
{
    struct mr *mw = find_key(qp->nic, rkey);

    if (!mw || mw->mw_type != IBV_MW_TYPE_2 || mw->rkey != rkey || mw->pd != qp->pd ||
        (mw->bound_mr && mw->qpn != qp->qpn && !quirks_of(qp)->lax_invalidation))
        return false;
    unbind(mw);
    return true;
}

static const char *check_range(const struct pd *pd, struct mr *mr, uint64_t addr, uint64_t length,
                               unsigned access, struct mr_range *range)
{
    if (mr->pd != pd)
        return "the key belongs to another protection domain";
    if (access & ~mr->access)
        return "the key does not grant this access";
    if (!covers(mr, addr, length))
        return "the range lies outside the key's memory";
    *range =
        (struct mr_range){mr->bound_mr ? mr->bound_mr : mr, mr->bound_offset + addr - mr->iova};
    return NULL;
}

const char *look_up_rkey(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                         unsigned access, struct mr_range *range)
{
    struct mr *mr = find_key(qp->nic, rkey);

    if (mr && mr->rkey != rkey && mr->lkey == rkey && !mr->mw_type)
        return "an lkey was used as an rkey";
    if (!mr || mr->rkey != rkey || (mr->mw_type && !mr->bound_mr))
        return "the rkey is not valid";
    if (mr->mw_type == IBV_MW_TYPE_2 && mr->qpn != qp->qpn)
        return "the window is bound to another QP";
    return check_range(qp->pd, mr, addr, length, access, range);
}

const char *look_up_lkey(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                         struct mr_range *range)
{
    struct mr *mr = mr_with_lkey(pd->nic, sge->lkey);

    if (!mr)
        return "the lkey is not valid";
    return check_range(pd, mr, sge->addr, sge->length, access, range);
}

const char *check_rkey(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                       unsigned access, struct mr_range *range)
{
    const char *why = look_up_rkey(qp, rkey, addr, length, access, range);

    return why || !range->mr->pager ? why : page_in(*range, length, access & REMOTE_MODIFY_ACCESS);
}

const char *check_lkey(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                       struct mr_range *range)
{
    const char *why = look_up_lkey(pd, sge, access, range);

    return why || !range->mr->pager ? why
                                    : page_in(*range, sge->length, access & IBV_ACCESS_LOCAL_WRITE);
}

void mr_read(struct mr_range range, void *bytes, size_t length)
{
    assert(!range.mr->mw_type);
    deferred_dma_flush_mr(range.mr);
    fabric_of(range.mr->pd->nic)->hooks->read(range.mr->memory, range.offset, bytes, length);
}

void mr_write(struct mr_range range, const void *bytes, size_t length)
{
    assert(!range.mr->mw_type);
    deferred_dma_flush(range.mr->pd->nic->node);
    fabric_of(range.mr->pd->nic)->hooks->write(range.mr->memory, range.offset, bytes, length);
}
