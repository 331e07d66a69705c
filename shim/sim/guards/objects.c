#include <stdlib.h>
#include <sys/mman.h>

#include "shim/base/symbols.h"
#include "shim/sim/guards/guards.h"
#include "shim/verbs/verbs.h"

/* Objects beyond these go to malloc, unguarded. A freed page is used again as late as can be. */
enum { PAGES = 2048, LONGEST_SEARCH = 64 };

static struct page {
    enum { UNUSED, LIVE, DYING, BURIED, STALE } state;
    enum object_type thing;
    uint32_t context;
    uint64_t id;
} pages[PAGES];

static char *arena;
static size_t cursor;

static struct page *page_at(uintptr_t address)
{
    uintptr_t index = (address - (uintptr_t)arena) / PAGE_BYTES;

    return arena && index < PAGES ? &pages[index] : NULL;
}

static char *memory_of(const struct page *page)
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
    for (int i = 0; i < LONGEST_SEARCH && bytes <= PAGE_BYTES && creates_object(current.call);
         i++) {
        struct page *page = &pages[cursor++ % PAGES];

        if (page->state == LIVE || page->state == DYING)
            continue;
        if (page->state == BURIED)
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
    struct page *page = page_at((uintptr_t)memory);

    if (!page) {
        free(memory);
    } else if (page->state == DYING) {
        if (shared->poison && page->thing == OBJ_CM_EVENT)
            memset(memory_of(page), 0, PAGE_BYTES);
        RAW(SYS_mprotect, memory_of(page), PAGE_BYTES, PROT_NONE);
        page->state = BURIED;
    } else if (page->state == LIVE) {
        page->state = UNUSED;
        /* A poll for events that finds none must not use up the pages of those that were freed. */
        cursor -= page == &pages[(cursor - 1) % PAGES];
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

static void redirect(const char *library, const char *name, void **slot)
{
    static const struct {
        const char *name;
        void *function;
    } own[] = {{"malloc", guarded_malloc},
               {"calloc", guarded_calloc},
               {"realloc", guarded_realloc},
               {"free", guarded_free}};

    for (size_t i = 0; i < COUNT(own); i++)
        if (strcmp(name, own[i].name) == 0 && *slot != own[i].function &&
            !patch_code(slot, &own[i].function, sizeof(void *)))
            give_up("cannot write to /proc/self/mem, which the checks need; try --checks off");
}

/* The allocator is replaced in these libraries alone, so that the program keeps its own. */
void objects_adopt_libraries(void)
{
    static unsigned long long loads;

    if (choosing)
        locks_adopt_libraries();
    if (!simulated || !shared->checks || loads == library_loads())
        return;
    loads = library_loads();
    if (!arena) {
        long memory = RAW(SYS_mmap, NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        arena = must_have(raw_failed(memory) ? NULL : (void *)memory);
        RAW(SYS_madvise, arena, PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
    }
    library_imports("libibverbs", redirect);
    library_imports("librdmacm", redirect);
    library_imports("librxe", redirect);
}

void object_dying(const void *object, enum object_type thing, uint64_t id)
{
    struct page *page = page_at((uintptr_t)object);

    if (page && page->state == LIVE)
        *page = (struct page){DYING, thing, current.context, id};
}

bool object_touched(uintptr_t address)
{
    struct page *page = page_at(address);

    if (!page || page->state != BURIED)
        return false;
    RAW(SYS_mprotect, memory_of(page), PAGE_BYTES, PROT_READ | PROT_WRITE);
    page->state = STALE;

    struct event *event = EVENT(freed_use, NULL, .type = page->thing, .object = page->id);

    event->context = page->context;
    record_here(event);
    return true;
}
