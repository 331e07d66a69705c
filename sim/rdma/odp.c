/*
 * On-demand paging, as the host does it. Such an MR pins nothing: it stands for addresses, and the
 * device gets whatever is mapped there when it faults. It loses a page when the program unmaps,
 * moves, discards or protects it. sim/fabric/paging.h has the device's side.
 */
#include "sim/core/choices.h"
#include "sim/fabric/paging.h"
#include "sim/os/handoff.h"
#include "sim/rdma/features.h"
#include "sim/rdma/ranges.h"

/* A fault that needs no I/O takes a card and its driver some hundreds of microseconds. */
#define MAX_FAULT_NS MILLISECOND

/* No process has memory here or above, so sums of addresses below it cannot overflow. */
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

struct paged_memory {
    struct memory_source source;
    uint64_t start, length;
    struct range_set present[2]; /* the pages that the device may read, then write */
};

static struct paged_memory *paged_of(void *pin)
{
    return (struct paged_memory *)pin_source(pin);
}

/* The whole pages of a range of addresses. Those beyond the limit count as its first. */
static struct address_range pages_of(uint64_t address, uint64_t length)
{
    return (struct address_range){
        MIN(address, ADDRESS_LIMIT) / PAGE_BYTES * PAGE_BYTES,
        round_up(MIN(time_after(address, length), ADDRESS_LIMIT + 1), PAGE_BYTES)};
}

static bool has_pages(void *pin, uint64_t offset, uint64_t length, bool writing)
{
    const struct paged_memory *paged = paged_of(pin);
    struct address_range pages = pages_of(paged->start + offset, length);

    return pin_process(pin) && ranges_contain(&paged->present[writing], pages.start, pages.end);
}

/* A watch on a posted buffer protects its pages too, and must not be taken for the program's. */
static uint64_t usable_until(struct process *process, struct address_range pages, bool writing)
{
    uint64_t end = mapped_until(process, pages.start, pages.end, writing);
    struct thread *thread = TAILQ_FIRST(&process->threads);
    uint32_t *guarding = &process->host->run->os->shared->guarding, was_guarding = *guarding;

    if (end >= pages.end || !thread || !handoff_out_of_band(thread, REPLY_EXPOSE_BUFFERS))
        return end;
    *guarding = was_guarding; /* it may be about another process */
    return mapped_until(process, pages.start, pages.end, writing);
}

static uint64_t give_pages(void *pin, uint64_t offset, uint64_t length, bool writing)
{
    struct paged_memory *paged = paged_of(pin);
    uint64_t address = paged->start + offset;
    struct address_range pages = pages_of(address, length);
    uint64_t end = pin_process(pin) ? usable_until(pin_process(pin), pages, writing) : 0;

    if (end < pages.end)
        return end - MIN(end, address);
    ranges_add(&paged->present[false], pages.start, pages.end);
    if (writing)
        ranges_add(&paged->present[true], pages.start, pages.end);
    return length;
}

static uint64_t fault_delay_ns(const struct qp *qp, uint64_t index, bool incoming)
{
    struct run *run = run_of_nic(qp->nic);
    struct choice_point point = {
        .name = {CHOICE_PAGE, qp->nic->node->number, qp->ordinal, 0, index},
        .site = strategy_qp_variant(qp->ordinal, incoming)};
    uint64_t delay_ns =
        choices_are_made(run)
            ? choice_value(run, &point, MIN(MAX_FAULT_NS, run->config->max_delay_ns))
            : 0;

    if (delay_ns)
        choice_record(run, &point, delay_ns, (struct choice_origin){0});
    return delay_ns;
}

const struct pager odp_pager = {has_pages, give_pages, fault_delay_ns};

static void transfer(struct memory_source *source, const struct process *process, uint64_t offset,
                     void *bytes, size_t length, bool writing)
{
    uint64_t address = ((struct paged_memory *)source)->start + offset;

    if (process && writing)
        dma_write(process, address, bytes, length);
    else if (process)
        dma_read(process, address, bytes, length);
    else if (!writing)
        memset(bytes, 0, length);
}

/* All that a program unmaps lies in an implicit MR, so there only the device's pages count. */
static bool invalidate(struct memory_source *source, uint64_t start, uint64_t length)
{
    struct paged_memory *paged = (struct paged_memory *)source;
    struct address_range gone = pages_of(start, length);

    ranges_remove(&paged->present[true], gone.start, gone.end);
    return ranges_remove(&paged->present[false], gone.start, gone.end) ||
           (paged->length != UINT64_MAX && gone.start < paged->start + paged->length &&
            paged->start < gone.end);
}

static void release(struct memory_source *source)
{
    struct paged_memory *paged = (struct paged_memory *)source;

    ranges_clear(&paged->present[false]);
    ranges_clear(&paged->present[true]);
    free(paged);
}

int odp_pin(const struct uverbs_command *command, const struct registration *asked,
            struct pin **pin)
{
    if (is_implicit_odp(asked->start, asked->length, asked->access)) {
        if (!has_feature(command, FEATURE_IMPLICIT_ODP))
            return refuse(command, EINVAL, "The device lacks IBV_ODP_SUPPORT_IMPLICIT.");
        if (asked->iova || asked->access & IBV_ACCESS_HUGETLB)
            return refuse(command, EINVAL,
                          "An implicit region has an iova of 0, and no IBV_ACCESS_HUGETLB.");
    } else if (!asked->length) {
        return refuse(command, EINVAL, "length is 0.");
    } else if (time_after(asked->start, asked->length) > UINT64_MAX - PAGE_BYTES) {
        return refuse(command, EOVERFLOW, "The range runs past the end of the address space.");
    }

    struct paged_memory *paged = NEW(struct paged_memory);

    *paged = (struct paged_memory){{transfer, release, invalidate}, asked->start, asked->length};
    *pin = pin_adopt(command->thread->process, asked->start, asked->length, &paged->source);
    return 0;
}

/*
 * Without the flush flag, Linux only checks the key and leaves the rest to a worker, whose errors
 * are lost. A prefetch is only a hint, so one that may not fault is free to find no page.
 */
static int prefetch(const struct uverbs_command *command, const struct pd *pd,
                    const struct ibv_sge *sge)
{
    const struct advise_command *request = command->request;
    const struct mr *mr = mr_with_lkey(pd->nic, sge->lkey);
    bool writing = request->advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    bool waits = request->flags & IBV_ADVISE_MR_FLAG_FLUSH;
    struct mr_range range;

    if (!mr || !(mr->pager || is_dmabuf(mr->memory)))
        return refuse(command, ENOENT, "lkey 0x%x names no region with IBV_ACCESS_ON_DEMAND.",
                      sge->lkey);
    if (mr->pd != pd)
        return refuse(command, EPERM, "The region of lkey 0x%x is in another PD.", sge->lkey);
    if (writing && !(mr->access & IBV_ACCESS_LOCAL_WRITE))
        return refuse(command, EPERM, "The region of lkey 0x%x lacks IBV_ACCESS_LOCAL_WRITE.",
                      sge->lkey);
    if (look_up_lkey(pd, sge, 0, &range))
        return waits ? refuse(command, EFAULT, "The range lies outside the region of lkey 0x%x.",
                              sge->lkey)
                     : 0;
    if (!mr->pager || !sge->length || request->advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        return 0;

    uint64_t usable = give_pages(mr->memory, range.offset, sge->length, writing);

    if (usable < sge->length && waits)
        return refuse(command, EFAULT, "Nothing %s is mapped at 0x%" PRIx64 ".",
                      writing ? "writable" : "readable", sge->addr + usable);
    return 0;
}

long uverbs_advise_mr(struct uverbs_command *command)
{
    const struct advise_command *request = command->request;
    const struct object *pd = object_find(command->context, OBJECT_PD, request->pd_handle);
    struct ibv_sge sge;
    int error = 0;

    if (!has_feature(command, FEATURE_ODP))
        return -EOPNOTSUPP;
    if (!pd)
        return no_such_handle(command->context, request->pd_handle);
    if (request->flags & ~IBV_ADVISE_MR_FLAG_FLUSH || !request->count)
        return refuse(command, EINVAL, request->count ? "A flag is unknown." : "num_sge is 0.");
    if (request->advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        return refuse(command, EOPNOTSUPP, "There is no advice %u.", request->advice);
    for (uint32_t i = 0; i < request->count && !error; i++)
        error = PEEK(command->thread, request->sges + i * sizeof(sge), sge)
                    ?: prefetch(command, pd->pd, &sge);
    return error;
}
