/* Pinned memory, in a process whose address space is an array. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "sim/core/journal.h"
#include "sim/rdma/device.h"

enum { PAGES = 16, READ_ONLY_PAGE = 12, HOLE_PAGE = 14 };

#define PAGE(number) ((uint64_t)(number)*PAGE_BYTES)

static uint8_t memory[PAGE(PAGES)];
static struct process process;
static unsigned orphan_reports;

void dma_read(const struct process *of, uint64_t address, void *bytes, size_t length)
{
    memcpy(bytes, memory + address, length);
}

void dma_write(const struct process *of, uint64_t address, const void *bytes, size_t length)
{
    memcpy(memory + address, bytes, length);
}

void mappings_walk(const struct process *of, bool (*visit)(const struct mapping *, void *),
                   void *data)
{
    for (unsigned page = 0; page < PAGES; page++) {
        struct mapping mapping = {PAGE(page), PAGE(page + 1), .readable = true,
                                  .writable = page != READ_ONLY_PAGE};

        if (page != HOLE_PAGE && !visit(&mapping, data))
            return;
    }
}

void host_wake_pollers(struct host *host)
{
}

uint64_t journal_pid(struct run *run, pid_t pid)
{
    return 1;
}

void journal_at(const struct host *host, struct event *event)
{
    orphan_reports += event->kind == EVENT_orphan_dma;
}

/* Each page is filled with its number. */
static int set_up(void **unused)
{
    static struct rdma_host rdma = {.described = true};
    static struct host host = {.rdma = &rdma};
    static struct kernel_process kernel;
    static struct os_process os;

    kernel = (struct kernel_process){.memlock_bytes = UINT64_MAX};
    os = (struct os_process){0};
    process = (struct process){.host = &host, .kernel = &kernel, .os = &os};
    rdma_process_started(&process);
    orphan_reports = 0;
    for (int page = 0; page < PAGES; page++)
        memset(memory + PAGE(page), page, PAGE_BYTES);
    return 0;
}

static int tear_down(void **unused)
{
    assert_int_equal(process.rdma->pinned_bytes, 0);
    rdma_process_ended(&process);
    return 0;
}

static struct pin *pinned(uint64_t start, uint64_t length)
{
    struct pin *pin = NULL;

    assert_int_equal(pin_create(&process, start, length, true, &pin), 0);
    return pin;
}

static uint8_t byte_at(struct pin *pin, uint64_t offset)
{
    uint8_t byte = UINT8_MAX;

    pin_read(pin, offset, &byte, 1);
    return byte;
}

/* As munmap() and a new mmap() at the same address. */
static uint64_t replace(uint64_t start, uint64_t length)
{
    uint64_t result = pins_detach(&process, start, length);

    memset(memory + start, 0xee, length);
    return result;
}

static void a_range_must_be_mapped_with_enough_rights(void **unused)
{
    struct pin *pin;

    assert_int_equal(pin_create(&process, PAGE(HOLE_PAGE) - 1, 2, false, &pin), -EFAULT);
    assert_int_equal(pin_create(&process, PAGE(READ_ONLY_PAGE), 1, true, &pin), -EFAULT);
    assert_int_equal(pin_create(&process, PAGE(1), 0, true, &pin), -EINVAL);
    assert_int_equal(pin_create(&process, PAGE(1), UINT64_MAX, true, &pin), -EINVAL);
    assert_int_equal(pin_create(&process, PAGE(READ_ONLY_PAGE), 1, false, &pin), 0);
    pin_destroy(pin);
}

static void memlock_counts_whole_pages_for_each_pin(void **unused)
{
    struct pin *refused;

    process.kernel->memlock_bytes = PAGE(3);

    struct pin *across = pinned(PAGE(2) - 1, 2), *again = pinned(PAGE(2), 1);

    assert_int_equal(pin_create(&process, PAGE(2), 1, true, &refused), -ENOMEM);
    pin_destroy(across);
    pin_destroy(pinned(PAGE(4), PAGE(2)));
    pin_destroy(again);
    process.kernel->memlock_bytes = 0;
    assert_int_equal(pin_create(&process, PAGE(2), 1, true, &refused), -EPERM);
}

static void a_partial_unmap_orphans_only_those_pages(void **unused)
{
    struct pin *pin = pinned(PAGE(1) + 100, PAGE(3) - 100);
    uint8_t across[2];

    assert_int_equal(replace(PAGE(5), PAGE(1)), 0);
    assert_int_equal(replace(PAGE(2), PAGE(1)), PAGE(1));
    memory[PAGE(3)] = 33;
    assert_int_equal(byte_at(pin, 0), 1);
    assert_int_equal(orphan_reports, 0);
    pin_read(pin, PAGE(2) - 101, across, sizeof(across));
    assert_memory_equal(across, ((uint8_t[]){2, 33}), sizeof(across));
    pin_write(pin, PAGE(1) - 101, "ab", 2);
    assert_int_equal(memory[PAGE(2) - 1], 'a');
    assert_int_equal(memory[PAGE(2)], 0xee);
    assert_int_equal(byte_at(pin, PAGE(1) - 100), 'b');
    assert_int_equal(orphan_reports, 1);
    pin_destroy(pin);
}

static void overlapping_pins_share_their_orphaned_pages(void **unused)
{
    struct pin *low = pinned(PAGE(1), PAGE(2)), *high = pinned(PAGE(2), PAGE(2));

    replace(0, PAGE(8));
    pin_write(low, PAGE(1) + 5, "x", 1);
    pin_destroy(low);

    struct pin *fresh = pinned(PAGE(2), PAGE(1));

    assert_int_equal(byte_at(high, 5), 'x');
    assert_int_equal(byte_at(high, PAGE(1)), 3);
    assert_int_equal(byte_at(fresh, 5), 0xee);
    pin_destroy(high);
    pin_destroy(fresh);
}

static void a_pin_follows_pages_that_mremap_moves(void **unused)
{
    struct pin *pin = pinned(PAGE(1), PAGE(2));
    const struct ibv_sge sge = {PAGE(1), 8};

    assert_true(pin_is_untouched(pin, PAGE(1), &sge, 0));
    pins_move(&process, PAGE(2), PAGE(1), PAGE(9));
    assert_false(pin_is_untouched(pin, PAGE(1), &sge, 0));
    assert_int_equal(process.os->pinned_end, PAGE(10));
    pin_write(pin, PAGE(1) - 1, "ab", 2);
    assert_int_equal(memory[PAGE(2) - 1], 'a');
    assert_int_equal(memory[PAGE(2)], 2);
    assert_int_equal(memory[PAGE(9)], 'b');
    assert_int_equal(replace(PAGE(2), PAGE(1)), 0);
    assert_int_equal(replace(PAGE(9), PAGE(1)), PAGE(1));
    assert_int_equal(byte_at(pin, PAGE(1)), 'b');
    pin_destroy(pin);
}

static void a_dma_write_touches_only_the_sges_that_it_overlaps(void **unused)
{
    struct pin *pin = pinned(PAGE(1), PAGE(1));

    pin_write(pin, 8, "x", 1);
    assert_true(pin_is_untouched(pin, PAGE(1), &(struct ibv_sge){PAGE(1), 8}, 0));
    assert_false(pin_is_untouched(pin, PAGE(1), &(struct ibv_sge){PAGE(1), 9}, 0));
    assert_true(pin_is_untouched(pin, PAGE(1), &(struct ibv_sge){PAGE(1), 9}, 1));
    pin_destroy(pin);
}

static void after_an_exec_a_pin_reaches_nothing_of_the_new_program(void **unused)
{
    struct pin *pin = pinned(PAGE(1), PAGE(1));

    rdma_process_execed(&process);
    pin_write(pin, 0, "x", 1);
    assert_int_equal(memory[PAGE(1)], 1);
    assert_int_equal(byte_at(pin, 0), 0);
    assert_false(pins_hold(&process, PAGE(1)));
    pin_destroy(pin);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void scattered_bytes_survive_an_unmapping(void **unused)
{
    static uint8_t before[PAGE(8)], after[PAGE(8)];

    for (uint64_t seed = 0; seed < 50; seed++) {
        struct pin *pin = pinned(0, sizeof(before));

        memset(memory, 0, sizeof(before));
        for (uint64_t i = 0; i < seed * seed / 8; i++)
            memory[hash64(seed, i) % sizeof(before)] = (uint8_t)(i + 1);
        memory[sizeof(before) - 1] = seed % 2;
        memcpy(before, memory, sizeof(before));
        replace(0, sizeof(before));
        pin_read(pin, 0, after, sizeof(after));
        assert_memory_equal(after, before, sizeof(before));
        pin_destroy(pin);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_range_must_be_mapped_with_enough_rights),
        TEST(memlock_counts_whole_pages_for_each_pin),
        TEST(a_partial_unmap_orphans_only_those_pages),
        TEST(overlapping_pins_share_their_orphaned_pages),
        TEST(scattered_bytes_survive_an_unmapping),
        TEST(a_pin_follows_pages_that_mremap_moves),
        TEST(a_dma_write_touches_only_the_sges_that_it_overlaps),
        TEST(after_an_exec_a_pin_reaches_nothing_of_the_new_program),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
