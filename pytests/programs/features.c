/* usage: features CASE. Uses a device's optional features, and prints what it gets as key=value. */
#include <errno.h>
#include <linux/dma-buf.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "loopback.h"
#include "udmabuf.h"

#define PAGE ((size_t)4096)
#define AT(pointer) ((uintptr_t)(pointer))

enum { PAGED = RIGHTS | IBV_ACCESS_ON_DEMAND };

static _Alignas(PAGE) char plain[2 * PAGE] = "from the host";
static struct ibv_qp *qp;

static void show(const char *key, int error)
{
    printf("%s=%s\n", key, error ? strerrorname_np(error) : "ok");
}

#define MADE(key, call) show(key, (call) ? 0 : errno)
#define DONE(key, call) show(key, (call) < 0 ? errno : 0)

static char *map_pages(char *address, size_t count)
{
    return mmap(address, count * PAGE, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

static void transfer(enum ibv_wr_opcode opcode, const struct ibv_mr *own, uint64_t address,
                     const struct ibv_mr *remote, uint64_t remote_address)
{
    struct ibv_sge sge = {address, 64, own->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode = opcode,
                                   .wr.rdma = {remote_address, remote->rkey}};

    MUST(!ibv_post_send(qp, &wr, &bad));
    MUST(next_completion().status == IBV_WC_SUCCESS);
}

static void write_plain_to(const struct ibv_mr *region, uint64_t address)
{
    MUST(region);
    transfer(IBV_WR_RDMA_WRITE, mr, AT(plain), region, address);
}

static void offers(void)
{
    struct ibv_device_attr_ex attr;
    struct ibv_ece ece;

    MUST(!ibv_query_device_ex(pd->context, NULL, &attr));
    printf("caps=%lu %lu %lu\n", attr.odp_caps.general_caps, attr.hca_core_clock, attr.max_dm_size);
    MADE("odp", ibv_reg_mr(pd, plain, PAGE, PAGED));
    MADE("dmabuf",
         ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, export_memory(sealed_memory(PAGE), 0, PAGE), 0));
    DONE("rereg", ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0));
    MADE("timestamps",
         ibv_create_cq_ex(pd->context,
                          &(struct ibv_cq_init_attr_ex){
                              .cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP}));
    MADE("domains", ibv_alloc_td(pd->context, &(struct ibv_td_init_attr){0}));
    MADE("device-memory", ibv_alloc_dm(pd->context, &(struct ibv_alloc_dm_attr){.length = 64}));
    show("ece", ibv_query_ece(qp, &ece));
}

static int advise(struct ibv_pd *domain, enum ibv_advise_mr_advice advice, uint32_t flags,
                  const struct ibv_mr *region, const char *address)
{
    return ibv_advise_mr(domain, advice, flags, &(struct ibv_sge){AT(address), 64, region->lkey},
                         1);
}

static void paging(void)
{
    const enum ibv_advise_mr_advice writing = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    const uint32_t flush = IBV_ADVISE_MR_FLAG_FLUSH;
    char *pages = map_pages(NULL, 64);

    munmap(pages + 2 * PAGE, PAGE);

    struct ibv_mr *paged = ibv_reg_mr(pd, pages, 64 * PAGE, PAGED);

    write_plain_to(paged, AT(pages)); /* faults */
    write_plain_to(paged, AT(pages));
    map_pages(pages, 1);
    write_plain_to(paged, AT(pages)); /* faults */
    printf("after_remap=%s\n", pages);
    show("prefetch", advise(pd, writing, flush, paged, pages + PAGE));
    write_plain_to(paged, AT(pages + PAGE));
    madvise(pages + PAGE, PAGE, MADV_DONTNEED);
    transfer(IBV_WR_RDMA_READ, paged, AT(pages + PAGE), paged, AT(pages)); /* faults */
    printf("after_discard=%s\n", pages + PAGE);
    show("prefetch_hole", advise(pd, writing, flush, paged, pages + 2 * PAGE));
    show("prefetch_hole_later", advise(pd, writing, 0, paged, pages + 2 * PAGE));
    show("prefetch_outside", advise(pd, writing, flush, paged, plain));
    show("prefetch_pinned", advise(pd, writing, flush, mr, plain));
    show("prefetch_other_pd", advise(ibv_alloc_pd(pd->context), writing, flush, paged, pages));
    show("prefetch_read_only",
         advise(pd, writing, flush, ibv_reg_mr(pd, pages, PAGE, IBV_ACCESS_ON_DEMAND), pages));
    MADE("implicit_at_address", ibv_reg_mr(pd, pages, SIZE_MAX, PAGED));
    MADE("implicit_huge", ibv_reg_mr(pd, NULL, SIZE_MAX, PAGED | IBV_ACCESS_HUGETLB));
}

/* Both buffers are posted, and so watched, when their faults come. */
static void paged_message(void)
{
    char *from = strcpy(map_pages(NULL, 1), "paged"), *to = map_pages(NULL, 1);

    MUST(mr = ibv_reg_mr(pd, NULL, SIZE_MAX, PAGED));
    post_receive(qp, AT(to), 64);
    post(qp, IBV_WR_SEND, AT(from), 64, 0);
    MUST(!next_completion().status && !next_completion().status);
    printf("message=%s\n", to);
}

static void dmabuf(void)
{
    int memory = sealed_memory(4 * PAGE), fd = export_memory(memory, PAGE, 2 * PAGE);
    char *hidden = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_SHARED, memory, PAGE), text[64];
    struct stat status;

    MUST(fd >= 0 && !fstat(fd, &status));
    printf("size=%ld %ld\n", lseek(fd, 0, SEEK_END), status.st_size);
    DONE("sync", ioctl(fd, DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){DMA_BUF_SYNC_RW}));
    DONE("unsealed", export_memory(memfd_create("open", MFD_ALLOW_SEALING), 0, PAGE));
    DONE("no_memfd", export_memory(STDOUT_FILENO, 0, PAGE));
    DONE("unaligned", export_memory(memory, 1, PAGE));
    DONE("beyond_memfd", export_memory(memory, PAGE, 4 * PAGE));
    MADE("as_host_memory", ibv_reg_mr(pd, hidden, PAGE, RIGHTS));
    MADE("closed_fd", ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0));
    MADE("too_long", ibv_reg_dmabuf_mr(pd, PAGE, 2 * PAGE, 0, fd, RIGHTS));
    MADE("iova_in_page", ibv_reg_dmabuf_mr(pd, 0, PAGE, 1, fd, RIGHTS));
    MADE("on_demand", ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, fd, PAGED));

    struct ibv_mr *region = ibv_reg_dmabuf_mr(pd, PAGE + 8, 128, AT(hidden) + PAGE + 8, fd, RIGHTS);
    /* Its iova is also the address of memory that the program goes on using. */
    struct ibv_mr *alias = ibv_reg_dmabuf_mr(pd, 0, PAGE, AT(plain + PAGE), fd, RIGHTS);

    MUST(alias && !close(fd));
    write_plain_to(region, AT(hidden) + PAGE + 8);
    MUST(pread(memory, text, sizeof(text), 2 * PAGE + 8) > 0);
    printf("written=%s\n", text);
    MUST(!munmap(hidden, 2 * PAGE) && !close(memory));
    transfer(IBV_WR_RDMA_WRITE, region, AT(hidden) + PAGE + 8, mr, AT(plain + 64));
    printf("sent=%s\n", plain + 64);
    printf("rereg=%d\n", ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0));
    show("dereg", ibv_dereg_mr(region));
    mr = alias;
    post_receive(qp, AT(plain + PAGE), 64);
    printf("alias=%d\n", ++*(volatile char *)(plain + PAGE));
}

static void dmabuf_list(void)
{
    int first = sealed_memory(2 * PAGE), second = sealed_memory(PAGE);
    struct udmabuf_create_list *list = malloc(sizeof(*list) + 2 * sizeof(*list->list));

    *list = (struct udmabuf_create_list){.count = 2};
    list->list[0] = (struct udmabuf_create_item){(uint32_t)first, 0, PAGE, PAGE};
    list->list[1] = (struct udmabuf_create_item){(uint32_t)second, 0, 0, PAGE};

    int fd = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE_LIST, list);
    char *view = mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, fd, 0), text[64];

    free(list);
    MUST(view != MAP_FAILED);
    write_plain_to(ibv_reg_dmabuf_mr(pd, 0, 2 * PAGE, 0, fd, RIGHTS), PAGE - 5);
    MUST(pread(second, text, sizeof(text), 0) > 0);
    printf("mapped=%s\nsecond=%s\n", view + PAGE - 5, text);
    MADE("private", mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    MADE("beyond", mmap(NULL, 3 * PAGE, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
}

static void rereg(void)
{
    char *pages = map_pages(NULL, 8);
    struct ibv_pd *other = ibv_alloc_pd(pd->context);
    struct ibv_mr *region = ibv_reg_mr(other, pages, PAGE, 0), old = *region;

    MUST(!ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS, pd, NULL, 0,
                       RIGHTS));
    write_plain_to(&old, AT(pages));
    show("old_pd", ibv_dealloc_pd(other));
    MUST(!ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages + PAGE, PAGE, 0));
    printf("same_key=%d\n", region->rkey == old.rkey);
    munmap(pages, PAGE);
    printf("unmapped=%d\n",
           ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages, PAGE, 0));
    show("unmapped_errno", errno);
    printf("stray_access=%d\n", ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, RIGHTS));
    DONE("bad_access",
         ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE));
    write_plain_to(region, AT(pages + PAGE));
    printf("moved=%s\n", pages + PAGE);
    MUST(!ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, PAGED));
    write_plain_to(region, AT(map_pages(pages + PAGE, 1)));
    printf("now_paged=%s\n", pages + PAGE);
    region->handle = 1000;
    show("unknown_handle", ibv_dereg_mr(region));
}

static void device_memory(void)
{
    const unsigned access = RIGHTS | IBV_ACCESS_ZERO_BASED;
    struct ibv_alloc_dm_attr most = {.length = 100 << 10};
    struct ibv_dm *dm = ibv_alloc_dm(pd->context, &most);
    char text[64] = "from the device";

    MUST(dm);
    MADE("second", ibv_alloc_dm(ibv_open_device(pd->context->device), &most));
    MADE("not_zero_based", ibv_reg_dm_mr(pd, dm, 0, 64, RIGHTS));
    MADE("too_long", ibv_reg_dm_mr(pd, dm, 64, most.length, access));
    show("unaligned", ibv_memcpy_to_dm(dm, 1, text, 4));
    show("beyond", ibv_memcpy_from_dm(text, dm, most.length, 4));

    struct ibv_mr *region = ibv_reg_dm_mr(pd, dm, 128, 128, access);

    write_plain_to(region, 64);
    MUST(!ibv_memcpy_to_dm(dm, 128, text, 64) && !ibv_memcpy_from_dm(text, dm, 192, 64));
    transfer(IBV_WR_RDMA_WRITE, region, 0, mr, AT(plain));
    printf("written=%s\nsent=%s\n", text, plain);
    show("busy", ibv_free_dm(dm));
    MUST(!ibv_dereg_mr(region) && !ibv_free_dm(dm));
    MADE("again", ibv_alloc_dm(pd->context, &most));
}

static void timestamps(void)
{
    struct ibv_cq_ex *stamped = ibv_create_cq_ex(
        pd->context,
        &(struct ibv_cq_init_attr_ex){.cqe = 4,
                                      .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                                  IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK});
    struct ibv_values_ex clock = {IBV_VALUES_MASK_RAW_CLOCK};
    struct timespec wall;

    MUST(cq = ibv_cq_ex_to_cq(stamped));
    qp = qp_to_itself(4);
    MUST(!ibv_query_rt_values_ex(pd->context, &clock) && !clock_gettime(CLOCK_REALTIME, &wall));
    for (int i = 0; i < 2; i++) {
        post(qp, IBV_WR_RDMA_WRITE, AT(plain), 64, AT(plain + 64));
        usleep(10000);
    }
    MUST(!ibv_start_poll(stamped, &(struct ibv_poll_cq_attr){0}));
    for (int i = 0; i < 2; i++) {
        MUST(!i || !ibv_next_poll(stamped));
        printf("after%d=%lu %lu\n", i,
               ibv_wc_read_completion_ts(stamped) - (uint64_t)clock.raw_clock.tv_nsec,
               ibv_wc_read_completion_wallclock_ns(stamped) -
                   (uint64_t)(wall.tv_sec * 1000000000 + wall.tv_nsec));
    }
    ibv_end_poll(stamped);
}

static int allowed = 5, held;

static void *allocate(struct ibv_pd *domain, void *context, size_t bytes, size_t alignment,
                      uint64_t type)
{
    MUST(context == &held);
    if (allowed-- <= 0)
        return NULL;
    held++;
    return aligned_alloc(alignment, bytes);
}

static void give_back(struct ibv_pd *domain, void *context, void *memory, uint64_t type)
{
    held--;
    free(memory);
}

static void domains(void)
{
    struct ibv_context *context = pd->context;
    struct ibv_td *td = ibv_alloc_td(context, &(struct ibv_td_init_attr){0});
    struct ibv_parent_domain_init_attr attr = {pd,
                                               td,
                                               IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                                   IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                               allocate,
                                               give_back,
                                               &held};
    struct ibv_cq_init_attr_ex wanted = {
        .cqe = 4, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = pd};

    MADE("cq_in_plain_pd", ibv_create_cq_ex(context, &wanted));
    MUST(td && (wanted.parent_domain = pd = ibv_alloc_parent_domain(context, &attr)));
    MUST(cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &wanted)));
    qp = qp_to_itself(4);
    write_plain_to(mr, AT(plain + 64));
    MADE("allocator_fails", ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {4, 1}}));
    printf("held=%d\n", held);
    show("td_busy", ibv_dealloc_td(td));
    show("domain_busy", ibv_dealloc_pd(pd));
    MUST(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_dealloc_pd(pd) && !ibv_dealloc_td(td));
    printf("held_at_end=%d\n", held);
    MADE("pd_lives", ibv_reg_mr(attr.pd, plain, PAGE, 0));
}

static struct rdma_cm_id *await_event(struct rdma_event_channel *channel,
                                      enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    MUST(!rdma_get_cm_event(channel, &event) && event->event == type);

    struct rdma_cm_id *id = event->id;

    rdma_ack_cm_event(event);
    return id;
}

/* The client asks for less than its device offers, and the server's QP must follow. */
static void ece(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct sockaddr_in address = {AF_INET, htobe16(7100), {htobe32(0xc6120001)}};
    struct ibv_qp_init_attr wanted = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct rdma_cm_id *listener, *client, *server;
    struct ibv_ece got;

    MUST(!ibv_query_ece(qp, &got));
    printf("offered=%#x %#x\n", got.vendor_id, got.options);
    show("other_vendor", ibv_set_ece(qp, &(struct ibv_ece){1, 1}));
    MUST(!rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) &&
         !rdma_create_id(channel, &client, NULL, RDMA_PS_TCP) &&
         !rdma_bind_addr(listener, (struct sockaddr *)&address) && !rdma_listen(listener, 1) &&
         !rdma_resolve_addr(client, NULL, (struct sockaddr *)&address, 1000));
    MUST(!rdma_resolve_route(await_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED), 1000));
    await_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
    MUST(!rdma_set_local_ece(client, &(struct ibv_ece){got.vendor_id, 0x30000001}) &&
         !rdma_connect(client, &(struct rdma_conn_param){.qp_num = 77}));
    server = await_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    MUST(!rdma_get_remote_ece(server, &got));
    printf("request=%#x %#x\n", got.vendor_id, got.options);
    MUST(!rdma_create_qp(server, NULL, &wanted) && !rdma_accept(server, NULL));
    MUST(!rdma_get_remote_ece(await_event(channel, RDMA_CM_EVENT_CONNECT_RESPONSE), &got));
    printf("reply=%#x %#x\n", got.vendor_id, got.options);
}

static void unmodelled(void)
{
    struct ibv_context *context = pd->context;
    struct ibv_qp_init_attr raw = {NULL, cq, cq, NULL, {1, 1, 1, 1}, IBV_QPT_RAW_PACKET};
    struct ibv_qp_init_attr_ex flagged = {NULL,
                                          cq,
                                          cq,
                                          NULL,
                                          {1, 1, 1, 1},
                                          IBV_QPT_UD,
                                          .pd = pd,
                                          .comp_mask =
                                              IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                          .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB};
    struct ibv_ah_attr slow = {.static_rate = IBV_RATE_10_GBPS, .is_global = 1, .port_num = 1};

    MADE("xrc", ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){0}));
    MADE("raw", ibv_create_qp(pd, &raw));
    MADE("flagged", ibv_create_qp_ex(context, &flagged));
    MADE("flow", ibv_create_flow(qp, &(struct ibv_flow_attr){0}));
    MADE("tags", ibv_create_srq_ex(
                     context, &(struct ibv_srq_init_attr_ex){.comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
                                                             .srq_type = IBV_SRQT_TM}));
    MADE("import", ibv_import_pd(context, pd->handle));
    MADE("null_mr", ibv_alloc_null_mr(pd));
    show("moderation", ibv_modify_cq(cq, &(struct ibv_modify_cq_attr){IBV_CQ_ATTR_MODERATE}));
    DONE("umad", open("/dev/infiniband/umad0", O_RDWR));
    MUST(!ibv_query_gid(context, 1, 0, &slow.grh.dgid));
    MADE("static_rate", ibv_create_ah(pd, &slow));
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(offers),      CASE(paging), CASE(paged_message), CASE(dmabuf),
                 CASE(dmabuf_list), CASE(rereg),  CASE(device_memory), CASE(timestamps),
                 CASE(domains),     CASE(ece),    CASE(unmodelled)};

    open_device(16, plain, sizeof(plain));
    qp = qp_to_itself(4);
    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    errx(2, "no such case");
}
