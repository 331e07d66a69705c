/*
 * Catching the use of destroyed verbs objects. rdma-core's allocator is replaced, so that each
 * object lies on a page of its own. When a destroy call frees the object, its page is protected.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "shim/base/symbols.h"
#include "shim/sim/guards/guards.h"

/* Pages are taken in a circle, so a freed one is reused as late as possible. */
enum {
    ARENA_PAGES = 2048,          /* objects beyond these come from malloc(), and are not guarded */
    MAX_PAGE_SEARCH = 64,        /* so that allocation stays quick when the arena is full */
    REDIRECTIONS_PER_BATCH = 12, /* four functions in each of three libraries */
};

static struct object_page {
    enum {
        UNUSED,
        LIVE,
        DYING,    /* a destroy call has named it */
        FREED,    /* and has freed it; only in this state is the page protected */
        REPORTED, /* it was touched after that, which is reported once */
    } state;
    enum object_type type;
    uint32_t context;
    uint64_t id;
} pages[ARENA_PAGES];

static char *arena;
static size_t cursor;

static struct object_page *page_at(uintptr_t address)
{
    uintptr_t index = (address - (uintptr_t)arena) / PAGE_BYTES;

    return arena && index < ARENA_PAGES ? &pages[index] : NULL;
}

static char *memory_of(const struct object_page *page)
{
    return arena + (page - pages) * PAGE_BYTES;
}

static bool creates_object(uint32_t call)
{
    static const bool creators[EVENT_KINDS] = {
        [EVENT_ibv_alloc_pd] = true,   [EVENT_ibv_reg_mr] = true,
        [EVENT_ibv_alloc_mw] = true,   [EVENT_ibv_create_comp_channel] = true,
        [EVENT_ibv_create_cq] = true,  [EVENT_ibv_create_srq] = true,
        [EVENT_ibv_create_qp] = true,  [EVENT_ibv_create_ah] = true,
        [EVENT_rdma_create_id] = true, [EVENT_rdma_create_event_channel] = true,
        [EVENT_rdma_create_ep] = true, [EVENT_rdma_get_cm_event] = true,
    };

    return creators[call];
}

static void *take_page(size_t bytes)
{
    for (int i = 0; i < MAX_PAGE_SEARCH && bytes <= PAGE_BYTES && creates_object(current.call);
         i++) {
        struct object_page *page = &pages[cursor++ % ARENA_PAGES];

        if (page->state == LIVE || page->state == DYING)
            continue;
        if (page->state == FREED)
            RAW(SYS_mprotect, memory_of(page), PAGE_BYTES, PROT_READ | PROT_WRITE);
        page->state = LIVE;
        return memset(memory_of(page), 0, bytes);
    }
    return NULL;
}

static void *guarded_malloc(size_t bytes)
{
    return take_page(bytes) ?: malloc(bytes);
}

static void *guarded_calloc(size_t count, size_t bytes)
{
    return (count == 1 ? take_page(bytes) : NULL) ?: calloc(count, bytes);
}

static void guarded_free(void *memory)
{
    struct object_page *page = page_at((uintptr_t)memory);

    if (!page) {
        free(memory);
    } else if (page->state == DYING) {
        if (shared->poison && page->type == OBJ_CM_EVENT)
            memset(memory_of(page), 0, PAGE_BYTES);
        RAW(SYS_mprotect, memory_of(page), PAGE_BYTES, PROT_NONE);
        page->state = FREED;
    } else if (page->state == LIVE) {
        page->state = UNUSED;
        /* Or a loop that polls for CM events, and finds none, would use up the protected pages. */
        cursor -= page == &pages[(cursor - 1) % ARENA_PAGES];
    }
}

static void *guarded_realloc(void *memory, size_t bytes)
{
    if (!page_at((uintptr_t)memory))
        return realloc(memory, bytes);

    void *moved = malloc(bytes);

    if (moved) {
        memcpy(moved, memory, MIN(bytes, PAGE_BYTES));
        guarded_free(memory);
    }
    return moved;
}

/* They are collected first, since a walk of the libraries may wait for the loader's lock. */
static struct redirection {
    void **slot, *function;
} redirections[REDIRECTIONS_PER_BATCH];

static size_t redirection_count;

static void apply_redirections(void)
{
    patch_begin_batch();
    for (struct redirection *it = redirections; it < redirections + redirection_count; it++)
        if (!patch_code(it->slot, &it->function, sizeof(it->function)))
            give_up("cannot write to /proc/self/mem, which the checks need; try --checks off");
    patch_end_batch();
    redirection_count = 0;
}

static void redirect(const char *library, const char *name, void **slot)
{
    static const struct {
        const char *name;
        void *function;
    } replacements[] = {{"malloc", guarded_malloc},
                        {"calloc", guarded_calloc},
                        {"realloc", guarded_realloc},
                        {"free", guarded_free}};

    for (size_t i = 0; i < COUNT(replacements); i++) {
        if (*name != *replacements[i].name || strcmp(name, replacements[i].name) != 0 ||
            *slot == replacements[i].function)
            continue;
        if (redirection_count == COUNT(redirections))
            apply_redirections();
        redirections[redirection_count++] = (struct redirection){slot, replacements[i].function};
    }
}

/* The allocator is replaced in these libraries alone, so that the program keeps its own. */
void objects_adopt_libraries(void)
{
    /* It would not see a page pass from one thread to another. It finds use after free itself. */
    if (thread_sanitizer_is_loaded())
        return;
    static unsigned long long loads;

    if (!shared->checks || loads == library_loads())
        return;
    loads = library_loads();
    if (!arena) {
        long memory = RAW(SYS_mmap, NULL, ARENA_PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        arena = check_alloc(raw_failed(memory) ? NULL : (void *)memory);
        RAW(SYS_madvise, arena, ARENA_PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
    }
    library_imports("libibverbs", redirect);
    library_imports("librdmacm", redirect);
    library_imports("librxe", redirect);
    apply_redirections();
}

void object_dying(const void *object, enum object_type type, uint64_t id)
{
    struct object_page *page = page_at((uintptr_t)object);

    if (page && page->state == LIVE)
        *page = (struct object_page){DYING, type, current.context, id};
}

bool object_touched(uintptr_t address)
{
    struct object_page *page = page_at(address);

    if (!page || page->state != FREED)
        return false;
    RAW(SYS_mprotect, memory_of(page), PAGE_BYTES, PROT_READ | PROT_WRITE);
    page->state = REPORTED;

    struct event *event = EVENT(freed_use, NULL, .type = page->type, .object = page->id);

    event->context = page->context;
    record_here(event);
    return true;
}
