/* Any bytes as a trace: read, printed, scrubbed and checked. */
#include "pytests/fuzz/input.h"
#include "sim/cli/cli.h"
#include "traces/format.h"
#include "traces/print.h"
#include "traces/scrub.h"

enum { HEADER_AT = TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES + 1, MOST_EVENTS = 2000 };

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);

/* Most changes spare the header, since a reader goes no further than a bad one. */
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
    char err[TRACE_PROBLEM_BYTES];
    struct trace_reader *reader = trace_reader_open(as_file(bytes, length), err);
    struct stacks stacks = {0};
    struct merge merge = {.stacks = &stacks};
    uint64_t number = 0;

    if (!reader)
        return 0;
    merge_add(&merge, "input", reader);
    open_checks(&merge, NULL);
    for (const struct event *event; number < MOST_EVENTS && (event = merge_next(&merge));) {
        fields_print(stdout, event);
        free(scrub_text(event->text ?: ""));
        checks_read(event, ++number);
    }
    checks_finish();
    checks_close();
    merge_close(&merge);
    stacks_free(&stacks);
    return 0;
}
