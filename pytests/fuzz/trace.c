/* Fuzzes the trace reader: any bytes are read, printed, scrubbed and checked. */
#include "pytests/fuzz/input.h"
#include "sim/replay/trace_files.h"
#include "traces/format.h"
#include "traces/print.h"
#include "traces/scrub.h"

enum {
    /* Where the header's length is, as a varint of two bytes. */
    HEADER_AT = TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES + 1,
    /* A small compressed input can hold very many events, and would slow the fuzzer down. */
    MAX_EVENTS = 2000,
};

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);

/* Seven mutations in eight leave the header alone, since the reader stops at a bad one. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed)
{
    size_t kept = length > HEADER_AT + 2 && seed % 8 ? HEADER_AT + 2 + (bytes[HEADER_AT] & 0x7fU) +
                                                           ((size_t)bytes[HEADER_AT + 1] << 7)
                                                     : 0;

    if (kept >= length)
        kept = 0;
    return kept + LLVMFuzzerMutate(bytes + kept, length - kept, room - kept);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char err[TRACE_ERROR_BYTES];
    struct trace_reader *reader = trace_reader_open(as_file(bytes, length), err);
    struct stacks stacks = {0};
    struct merge merge = {.stacks = &stacks};
    uint64_t number = 0;

    if (!reader)
        return 0;
    merge_add(&merge, "input", reader);

    struct scrubber *scrubber = scrubber_new();
    struct checks *checks = checks_new(checks_config_for(&merge));

    for (const struct event *event; number < MAX_EVENTS && (event = merge_next(&merge));) {
        fields_print(stdout, event);
        free(scrubber_text(scrubber, event->text ?: "", number % 2 ? SCRUB_WORD : SCRUB_PROSE));
        checks_add_event(checks, event, ++number);
    }
    checks_conclude(checks);
    scrubber_free(scrubber);
    checks_free(checks);
    merge_close(&merge);
    stacks_free(&stacks);
    return 0;
}
