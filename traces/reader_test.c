#include "traces/reader.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "traces/base/basics.h"
#include "traces/base/testing.h"
#include "traces/writer.h"

/* Enough for several frames. */
enum { EVENTS = 6000 };

static int fd;
static char path[32];
static off_t size;

static struct event event_number(uint64_t i)
{
    struct event event =
        *EVENT(packet, i % 2 ? "ACK" : NULL, .qpn = hash64(0, i), .dest_qpn = i, .psn = UINT64_MAX);

    event.time_ns = i * i;
    event.host = (uint32_t)(i % 3);
    return event;
}

static int write_trace(void **state)
{
    json_t *header = json_object(), *result = json_pack("{ss}", "digest", "abc");
    struct trace_writer *writer = trace_writer_open(dup(fd = memfd_create("trace", 0)), header);

    for (uint64_t i = 0; i < EVENTS; i++) {
        struct event event = event_number(i);

        trace_write(writer, &event);
    }

    int error = trace_writer_close(writer, result);

    json_decref(header);
    json_decref(result);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    size = lseek(fd, 0, SEEK_END);
    return error;
}

/* Whatever is handed out must be what was written. */
static enum trace_status read_all(uint64_t *count)
{
    char err[TRACE_ERROR_BYTES];
    struct trace_reader *reader = trace_reader_open(path, err);
    enum trace_status status = TRACE_DAMAGED;
    const struct event *event;

    for (*count = 0; reader && (status = trace_read(reader, &event)) == TRACE_EVENT; ++*count) {
        struct event wanted = event_number(*count);

        assert_int_equal(event->kind, EVENT_packet);
        assert_int_equal(event->time_ns, wanted.time_ns);
        assert_int_equal(event->host, wanted.host);
        assert_memory_equal(event->fields, wanted.fields, sizeof(wanted.fields));
        assert_string_equal(event->text ?: "", wanted.text ?: "");
    }
    trace_reader_close(reader);
    return status;
}

static void a_whole_trace_comes_back(void **state)
{
    uint64_t count;

    assert_int_equal(read_all(&count), TRACE_END);
    assert_int_equal(count, EVENTS);
}

static void damage_never_gives_a_wrong_event(void **state)
{
    uint64_t count, noticed = 0;

    for (uint64_t i = 0; i < 200; i++) {
        off_t at = (off_t)(hash64(3, i) % (uint64_t)size);
        uint8_t byte;

        assert_int_equal(pread(fd, &byte, 1, at), 1);
        assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 0x10}, 1, at), 1);
        noticed += read_all(&count) != TRACE_END;
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    assert_in_range(noticed, 195, 200);
}

static void a_cut_trace_gives_its_prefix(void **state)
{
    uint64_t count;

    assert_int_equal(ftruncate(fd, size * 3 / 4), 0);
    assert_int_equal(read_all(&count), TRACE_TRUNCATED);
    assert_in_range(count, EVENTS / 4, EVENTS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_whole_trace_comes_back, write_trace),
        cmocka_unit_test_setup(damage_never_gives_a_wrong_event, write_trace),
        cmocka_unit_test_setup(a_cut_trace_gives_its_prefix, write_trace)};

    return cmocka_run_group_tests_name("traces", tests, NULL, NULL);
}
