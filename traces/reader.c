#include "traces/reader.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "traces/format.h"

enum { MAX_WINDOW_LOG = 20, BUFFER_BYTES = 128 << 10 };

struct trace_reader {
    FILE *file;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer in;
    size_t taken, held;
    bool unpacked, ran_out;
    json_t *header, *result;
    struct event_row rows[TRACE_MAX_KINDS];
    size_t row_count;
    struct event event;
    char text[EVENT_MAX_TEXT + 1];
    uint8_t packed[BUFFER_BYTES], plain[BUFFER_BYTES];
};

/* Unpacks one frame. Nothing of it is handed on before its checksum has been seen. */
static bool refill(struct trace_reader *reader)
{
    ZSTD_outBuffer out = {reader->plain, sizeof(reader->plain), 0};
    size_t wanted;

    if (reader->unpacked) {
        reader->taken = 0;
        reader->held = fread(reader->plain, 1, sizeof(reader->plain), reader->file);
        reader->ran_out = !reader->held;
        return reader->held;
    }
    do {
        if (reader->in.pos == reader->in.size) {
            size_t length = fread(reader->packed, 1, sizeof(reader->packed), reader->file);

            reader->in = (ZSTD_inBuffer){reader->packed, length, 0};
            reader->ran_out = !length;
            if (reader->ran_out)
                return false;
        }
        wanted = ZSTD_decompressStream(reader->zstd, &out, &reader->in);
        if (ZSTD_isError(wanted) || out.pos == out.size)
            return false;
    } while (wanted || !out.pos);
    reader->taken = 0;
    reader->held = out.pos;
    return true;
}

static int next_byte(void *self)
{
    struct trace_reader *reader = self;

    if (reader->taken == reader->held && !refill(reader))
        return -1;
    return reader->plain[reader->taken++];
}

static json_t *read_json(struct trace_reader *reader)
{
    uint64_t length, used = 0;

    if (!varint_decode((struct byte_source){next_byte, reader}, &length) ||
        length > TRACE_MAX_JSON_BYTES)
        return NULL;

    char *text = malloc(length + 1);

    for (int byte; text && used < length && (byte = next_byte(reader)) >= 0;)
        text[used++] = (char)byte;

    json_t *json = text && used == length ? json_loadb(text, length, 0, NULL) : NULL;

    free(text);
    if (json_is_object(json))
        return json;
    json_decref(json);
    return NULL;
}

static bool is_plain(const char *text)
{
    return strlen(text) < 1024 && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_: ")];
}

static bool read_header(struct trace_reader *reader)
{
    if (next_byte(reader) != EVENT_NONE || !(reader->header = read_json(reader)))
        return false;

    json_t *rows = json_object_get(reader->header, "events");

    reader->row_count = json_array_size(rows) + 1;
    if (reader->row_count > TRACE_MAX_KINDS)
        return false;
    for (size_t i = 1; i < reader->row_count; i++) {
        struct event_row *row = &reader->rows[i];

        if (json_unpack(json_array_get(rows, i - 1), "[ss]", &row->name, &row->fields) ||
            !is_plain(row->name) || !is_plain(row->fields))
            return false;
    }
    return true;
}

static bool read_opening(struct trace_reader *reader, char problem[TRACE_PROBLEM_BYTES])
{
    uint8_t start[TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES];

    if (fread(start, sizeof(start), 1, reader->file) != 1 ||
        memcmp(start, TRACE_MAGIC, TRACE_MAGIC_BYTES) != 0) {
        snprintf(problem, TRACE_PROBLEM_BYTES, "%s",
                 ferror(reader->file) ? strerror(errno) : "not an rdmasim trace");
        return false;
    }

    const uint8_t *format = start + TRACE_MAGIC_BYTES;
    unsigned version = format[0] | format[1] << 8, encoding = format[2] | format[3] << 8;

    reader->unpacked = encoding == TRACE_PLAIN;
    if (version != TRACE_VERSION) {
        snprintf(problem, TRACE_PROBLEM_BYTES,
                 "trace format %u, but this rdmasim reads only up to %d: use a newer one", version,
                 TRACE_VERSION);
        return false;
    }
    if (encoding <= TRACE_PLAIN && read_header(reader))
        return true;
    snprintf(problem, TRACE_PROBLEM_BYTES, "the trace's header is %s",
             reader->ran_out ? "cut short" : "damaged");
    return false;
}

struct trace_reader *trace_reader_open(const char *path, char problem[TRACE_PROBLEM_BYTES])
{
    struct trace_reader *reader = calloc(1, sizeof(*reader));

    if (!reader || !(reader->zstd = ZSTD_createDCtx()) || !(reader->file = fopen(path, "rbe"))) {
        snprintf(problem, TRACE_PROBLEM_BYTES, "%s", strerror(errno));
    } else {
        ZSTD_DCtx_setParameter(reader->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
        if (read_opening(reader, problem))
            return reader;
    }
    trace_reader_close(reader);
    return NULL;
}

void trace_reader_close(struct trace_reader *reader)
{
    if (!reader)
        return;
    if (reader->file)
        fclose(reader->file);
    ZSTD_freeDCtx(reader->zstd);
    json_decref(reader->header);
    json_decref(reader->result);
    free(reader);
}

enum trace_status trace_read(struct trace_reader *reader, const struct event **event)
{
    struct byte_source source = {next_byte, reader};
    uint64_t kind;

    if (reader->result)
        return TRACE_END;

    /* A preload's trace has no result. It ends with the file, or where the unused room begins. */
    if (reader->unpacked &&
        ((reader->taken == reader->held && !refill(reader)) || !reader->plain[reader->taken]))
        return TRACE_END;
    if (varint_decode(source, &kind) && kind < reader->row_count) {
        if (kind == EVENT_NONE && (reader->result = read_json(reader)))
            return TRACE_END;
        if (kind != EVENT_NONE && event_decode(source, &reader->event, reader->text)) {
            reader->event.kind = (uint32_t)kind;
            *event = &reader->event;
            return TRACE_EVENT;
        }
    }
    return reader->ran_out ? TRACE_TRUNCATED : TRACE_DAMAGED;
}

const struct event_row *trace_row(const struct trace_reader *reader, const struct event *event)
{
    return &reader->rows[event->kind];
}

const json_t *trace_header(const struct trace_reader *reader)
{
    return reader->header;
}

const json_t *trace_result(const struct trace_reader *reader)
{
    return reader->result;
}

int trace_fd(const struct trace_reader *reader)
{
    return fileno(reader->file);
}
