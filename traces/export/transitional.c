/* TRANSITIONAL: the formats, for callers that do not yet keep the export's state. */
#include "traces/export/capture.h"
#include "traces/export/export.h"

static const struct export_format *format;
static void *self;

static void add(const struct event *event, uint64_t number)
{
    format->add(self, event, number);
}

static void completed(const struct completed *wr)
{
    format->completed(self, wr);
}

static bool end(const json_t *findings)
{
    return format->end(self, findings);
}

static void begin_pcap(FILE *out, struct stacks *stacks)
{
    self = (format = &pcap_format)->begin(out, stacks);
}

const struct exporter pcap_exporter = {"pcap", begin_pcap, add, NULL, end};

static void begin_perfetto(FILE *out, struct stacks *stacks)
{
    self = (format = &perfetto_format)->begin(out, stacks);
}

const struct exporter perfetto_exporter = {"perfetto", begin_perfetto, add, completed, end};

static void begin_html(FILE *out, struct stacks *stacks)
{
    self = (format = &html_format)->begin(out, stacks);
}

const struct exporter html_exporter = {"html", begin_html, add, completed, end};

static struct capture *capture;

void capture_open(FILE *out, int max_frame_bytes)
{
    capture = capture_begin(out, max_frame_bytes);
}

void capture_add(const uint8_t *frame, size_t length, uint64_t time_ns)
{
    capture_write(capture, frame, length, time_ns);
}

bool capture_close(void)
{
    return capture_end(capture);
}
