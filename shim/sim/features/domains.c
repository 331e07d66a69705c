/*
 * Thread domains and parent domains; see ibv_alloc_parent_domain(3). They exist only in the
 * process. A parent domain has the handle of its PD, which is all that the provider reads of one.
 *
 * A program's allocator is asked for each queue's buffer and doorbell record, and gets them back
 * when the queue goes. They are cleared, as a provider does, and not used otherwise.
 */
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "shim/sim/features/features.h"
#include "shim/verbs/side_data.h"
#include "shim/verbs/wrappers.h"

enum { ENTRY_BYTES = 16, DOORBELL_BYTES = 8 }; /* the least that a card's queues take */

struct thread_domain {
    struct ibv_td td;
    unsigned users;
};

struct parent_domain {
    struct ibv_pd pd;
    struct ibv_parent_domain_init_attr attr;
    unsigned users; /* QPs and CQs. An SRQ does not hold it */
    struct parent_domain *next;
};

/* The side data of a queue in a parent domain. */
struct queue_memory {
    struct parent_domain *domain;
    struct ibv_parent_domain_init_attr attr;
    void *buffer, *doorbell; /* NULL unless the program's allocator gave them */
};

static struct parent_domain *domains;

static struct parent_domain **link_to(const struct ibv_pd *pd)
{
    struct parent_domain **link = &domains;

    while (*link && &(*link)->pd != pd)
        link = &(*link)->next;
    return link;
}

bool is_parent_domain(const struct ibv_pd *pd)
{
    return *link_to(pd);
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
    if (attr->comp_mask) {
        refuse_call(EINVAL, "comp_mask is not 0.");
        return NULL;
    }

    struct thread_domain *domain = check_alloc(calloc(1, sizeof(*domain)));

    domain->td.context = context;
    return &domain->td;
}

static int dealloc_td(struct ibv_td *td)
{
    if (((struct thread_domain *)td)->users)
        return refuse_call(EBUSY, "A parent domain still uses it.");
    free(td);
    return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
                                          struct ibv_parent_domain_init_attr *attr)
{
    const uint32_t known =
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

    if (!attr->pd || attr->comp_mask & ~known) {
        refuse_call(EINVAL, attr->pd ? "comp_mask has an unknown bit." : "pd is NULL.");
        return NULL;
    }

    struct parent_domain *domain = check_alloc(malloc(sizeof(*domain)));

    *domain = (struct parent_domain){
        .pd = *attr->pd, .attr = {.pd = attr->pd, .td = attr->td}, .next = domains};
    if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
        domain->attr.alloc = attr->alloc;
        domain->attr.free = attr->free;
    }
    if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
        domain->attr.pd_context = attr->pd_context;
    if (attr->td)
        ((struct thread_domain *)attr->td)->users++;
    domains = domain;
    return &domain->pd;
}

int features_dealloc_pd(struct ibv_pd *pd)
{
    struct parent_domain **link = link_to(pd), *domain = *link;

    for (const struct parent_domain *other = domains; other; other = other->next)
        if (other->attr.pd == pd)
            return refuse_call(EBUSY, "A parent domain still uses it.");
    if (!domain)
        return REAL(ibv_dealloc_pd)(pd);
    if (domain->users)
        return refuse_call(EBUSY, "A QP or a CQ still uses this parent domain.");
    if (domain->attr.td)
        ((struct thread_domain *)domain->attr.td)->users--;
    *link = domain->next;
    free(domain);
    return 0;
}

static uint64_t resource_type(enum object_type type)
{
    if (type == OBJ_QP)
        return MLX5DV_RES_TYPE_QP;
    return type == OBJ_CQ ? MLX5DV_RES_TYPE_CQ : MLX5DV_RES_TYPE_SRQ;
}

/* False if the program's allocator has failed. */
static bool allocate(struct parent_domain *domain, size_t bytes, size_t alignment, uint64_t type,
                     void **memory)
{
    void *given = domain->attr.alloc(&domain->pd, domain->attr.pd_context, bytes, alignment, type);

    if (given && given != IBV_ALLOCATOR_USE_DEFAULT)
        *memory = memset(given, 0, bytes);
    return given;
}

/* Every kind of queue begins with its context, and no other side data has this key. */
static const void *queue_key(const void *queue)
{
    return (const struct ibv_context *const *)queue + 1;
}

int features_queue_created(void *queue, enum object_type type, struct ibv_pd *pd, size_t entries)
{
    struct parent_domain *domain = *link_to(pd);

    if (!domain)
        return 0;

    struct queue_memory *memory = check_alloc(side_data_create(queue_key(queue), sizeof(*memory)));

    *memory = (struct queue_memory){domain, domain->attr};
    domain->users += type != OBJ_SRQ;
    if (!domain->attr.alloc || !domain->attr.free ||
        (allocate(domain, round_up(MAX(entries, 1) * ENTRY_BYTES, PAGE_BYTES), PAGE_BYTES,
                  resource_type(type), &memory->buffer) &&
         allocate(domain, DOORBELL_BYTES, DOORBELL_BYTES, MLX5DV_RES_TYPE_DBR, &memory->doorbell)))
        return 0;
    domains_release_queue(queue, type);
    return refuse_call(ENOMEM, "The parent domain's allocator returned NULL.");
}

void domains_release_queue(const void *queue, enum object_type type)
{
    struct queue_memory *memory = side_data_take(queue_key(queue));

    if (!memory)
        return;
    if (memory->doorbell)
        memory->attr.free(&memory->domain->pd, memory->attr.pd_context, memory->doorbell,
                          MLX5DV_RES_TYPE_DBR);
    if (memory->buffer)
        memory->attr.free(&memory->domain->pd, memory->attr.pd_context, memory->buffer,
                          resource_type(type));
    if (type != OBJ_SRQ)
        memory->domain->users--;
    free(memory);
}

void fill_domain_slots(struct verbs_context *context)
{
    if (!device_has(&context->context, FEATURE_DOMAINS))
        return;
    FILL_SLOT(context, alloc_td, alloc_td);
    FILL_SLOT(context, dealloc_td, dealloc_td);
    FILL_SLOT(context, alloc_parent_domain, alloc_parent_domain);
}
