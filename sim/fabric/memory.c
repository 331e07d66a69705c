#include "sim/fabric/memory.h"

#include "sim/fabric/transport.h"

/* A key is a 24-bit index, which finds the region, above a byte that must match. */
enum { TAG_BITS = 8, KEY_INDEXES = 1 << 24 };

#define REMOTE_CHANGE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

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

/* An index comes round again only after all the others have been used. */
static uint32_t new_key(struct nic *nic, struct region *region)
{
    uint32_t index;

    do
        index = nic->next_key++ % KEY_INDEXES;
    while (!index || map_get(&nic->keys, index));
    map_put(&nic->keys, index, region);
    return index << TAG_BITS | (uint8_t)hash64(nic->node->number, index);
}

static struct region *find(const struct nic *nic, uint32_t key)
{
    return map_get(&nic->keys, key >> TAG_BITS);
}

struct region *region_with_lkey(const struct nic *nic, uint32_t lkey)
{
    struct region *region = find(nic, lkey);

    return region && !region->window_type && region->lkey == lkey ? region : NULL;
}

int region_check_access(unsigned access)
{
    const unsigned known = IBV_ACCESS_LOCAL_WRITE | REMOTE_CHANGE | IBV_ACCESS_REMOTE_READ |
                           IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
                           IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

    if (access & ~known || (access & REMOTE_CHANGE && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return -EINVAL;
    return access & IBV_ACCESS_ON_DEMAND ? -EOPNOTSUPP : 0;
}

int region_create(struct pd *pd, uint64_t iova, uint64_t length, unsigned access,
                  struct region **region)
{
    struct nic *nic = pd->nic;
    int error = length > nic->setup->limits.mr_bytes ? -EINVAL : NIC_TAKE(nic, mrs);

    if (error)
        return error;

    struct region *new = *region = NEW(struct region);

    *new = (struct region){.pd = pd,
                           .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
                           .length = length,
                           .access = access};
    new->lkey = new_key(nic, new);
    new->rkey = nic->setup->quirks.one_key ? new->lkey : new_key(nic, new);
    pd->users++;
    return 0;
}

int window_create(struct pd *pd, unsigned type, struct region **window)
{
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
        return -EINVAL;

    int error = pd->nic->setup->link == LINK_IWARP ? -EOPNOTSUPP : NIC_TAKE(pd->nic, mws);

    if (error)
        return error;

    struct region *new = *window = NEW(struct region);

    *new = (struct region){.pd = pd, .window_type = type};
    new->lkey = new->rkey = new_key(pd->nic, new);
    pd->users++;
    return 0;
}

static void unbind(struct region *window)
{
    if (window->under)
        window->under->windows--;
    window->under = NULL;
}

int region_destroy(struct region *region)
{
    struct nic *nic = region->pd->nic;

    if (region->windows)
        return nic->setup->quirks.one_key ? -EINVAL : -EBUSY;
    lag_land_bytes(nic->node);
    unbind(region);
    map_remove(&nic->keys, region->lkey >> TAG_BITS);
    map_remove(&nic->keys, region->rkey >> TAG_BITS);
    --*(region->window_type ? &nic->used.mws : &nic->used.mrs);
    region->pd->users--;
    free(region);
    return 0;
}

static bool covers(const struct region *region, uint64_t addr, uint64_t length)
{
    return addr >= region->iova && length <= region->length &&
           addr - region->iova <= region->length - length;
}

static bool may_bind(const struct qp *qp, const struct wr_desc *work, struct span *span)
{
    struct region *region = region_with_lkey(qp->nic, work->mr_lkey);

    if (!region || region->pd != qp->pd || !(region->access & IBV_ACCESS_MW_BIND) ||
        !covers(region, work->remote_addr, work->length))
        return false;
    *span = (struct span){region, work->remote_addr - region->iova};
    return !(work->access & REMOTE_CHANGE) || region->access & IBV_ACCESS_LOCAL_WRITE;
}

/* A window of type 1 may be bound anew, and to nothing. One of type 2 must be free. */
bool window_bind(struct qp *qp, const struct wr_desc *work)
{
    struct region *window = find(qp->nic, work->mw_rkey);
    struct span span = {0};

    if (!window || !window->window_type || window->pd != qp->pd ||
        (window->window_type == IBV_MW_TYPE_2 && (window->under || !work->length)) ||
        (work->length && !may_bind(qp, work, &span)))
        return false;
    unbind(window);
    window->rkey = window->rkey >> TAG_BITS << TAG_BITS | (uint8_t)work->rkey;
    window->iova = work->access & IBV_ACCESS_ZERO_BASED ? 0 : work->remote_addr;
    window->length = work->length;
    window->access = work->access;
    window->under = span.region;
    window->under_offset = span.offset;
    window->qpn = qp->qpn;
    if (span.region)
        span.region->windows++;
    return true;
}

bool window_invalidate(struct qp *qp, uint32_t rkey)
{
    struct region *window = find(qp->nic, rkey);

    if (!window || window->window_type != IBV_MW_TYPE_2 || window->rkey != rkey ||
        window->pd != qp->pd)
        return false;
    unbind(window);
    return true;
}

static const char *locate(const struct pd *pd, struct region *region, uint64_t addr,
                          uint64_t length, unsigned access, struct span *span)
{
    if (region->pd != pd)
        return "the key belongs to another protection domain";
    if (access & ~region->access)
        return "the key does not grant this access";
    if (!covers(region, addr, length))
        return "the range lies outside the key's memory";
    *span = (struct span){region->under ? region->under : region,
                          region->under_offset + addr - region->iova};
    return NULL;
}

const char *remote_span(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                        unsigned access, struct span *span)
{
    struct region *region = find(qp->nic, rkey);

    if (region && region->rkey != rkey && region->lkey == rkey && !region->window_type)
        return "an lkey was used as an rkey";
    if (!region || region->rkey != rkey || (region->window_type && !region->under))
        return "the rkey is not valid";
    if (region->window_type == IBV_MW_TYPE_2 && region->qpn != qp->qpn)
        return "the window is bound to another QP";
    return locate(qp->pd, region, addr, length, access, span);
}

const char *local_span(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                       struct span *span)
{
    struct region *region = region_with_lkey(pd->nic, sge->lkey);

    if (!region)
        return "the lkey is not valid";
    return locate(pd, region, sge->addr, sge->length, access, span);
}

void span_read(struct span span, void *bytes, size_t length)
{
    lag_land_within(span.region);
    fabric_of(span.region->pd->nic)->hooks->read(span.region->memory, span.offset, bytes, length);
}

void span_write(struct span span, const void *bytes, size_t length)
{
    lag_land_bytes(span.region->pd->nic->node);
    fabric_of(span.region->pd->nic)->hooks->write(span.region->memory, span.offset, bytes, length);
}
