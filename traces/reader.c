#include "traces/reader.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include "traces/blocks.h"
#include "traces/format.h"

enum {
    MAX_WINDOW_LOG = 20, /* bounds the memory that a damaged frame can ask zstd for */
    BUFFER_BYTES = 2 * TRACE_FRAME_BYTES, /* so a frame that fills it is not one of ours */
};

struct trace_reader {
    FILE *file;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer in;
    size_t taken, held; /* the read position in `plain`, and the bytes there */
    bool is_plain;      /* the file is not in zstd frames */
    bool at_eof;
    json_t *header, *result;
    uint32_t kinds[TRACE_MAX_KINDS]; /* our kind for each of the trace's rows */
    bool is_newer;                   /* it has a row that this version does not know */
    struct stacks stacks;
    size_t row_count;
    struct codec codec;
    const struct event *event;
    uint64_t left;                    /* of the plain bytes that may still be read */
    uint64_t next_offset, next_bytes; /* a ring's second half */
    struct blocks *blocks;            /* in that encoding, it reads all but the header */
    FILE *copy;                       /* of the blocks, if the file is a pipe */
    uint64_t plain_bytes;             /* read from the file so far */
    bool in_ring;
    bool reset_codec; /* before the next event */
    char text[EVENT_MAX_TEXT + 1];
    uint8_t compressed[BUFFER_BYTES], plain[BUFFER_BYTES];
};

/* Decompresses one whole frame, so no byte is used before its checksum has been verified. */
static bool refill(struct trace_reader *reader)
{
    ZSTD_outBuffer out = {reader->plain, sizeof(reader->plain), 0};
    size_t wanted;

    if (reader->is_plain) {
        reader->taken = 0;
        reader->held =
            fread(reader->plain, 1, MIN(sizeof(reader->plain), reader->left), reader->file);
        reader->left -= reader->held;
        reader->plain_bytes += reader->held;
        reader->at_eof = !reader->held;
        return reader->held;
    }
    do {
        if (reader->in.pos == reader->in.size) {
            size_t length = fread(reader->compressed, 1, sizeof(reader->compressed), reader->file);

            reader->in = (ZSTD_inBuffer){reader->compressed, length, 0};
            reader->at_eof = !length;
            if (reader->at_eof)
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

/* An older row is a prefix of ours. */
static uint32_t kind_named(const char *name, const char *fields)
{
    for (uint32_t kind = 1; kind < EVENT_KINDS; kind++)
        if (strcmp(name, event_rows[kind].name) == 0 &&
            strncmp(fields, event_rows[kind].fields, strlen(fields)) == 0)
            return kind;
    return EVENT_NONE;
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
        const char *name, *fields;

        if (json_unpack(json_array_get(rows, i - 1), "[ss]", &name, &fields))
            return false;
        reader->kinds[i] = kind_named(name, fields);
        reader->is_newer |= !reader->kinds[i];
    }
    return true;
}

static bool seek_part(struct trace_reader *reader, uint64_t offset, uint64_t bytes)
{
    reader->taken = reader->held = 0;
    reader->left = bytes;
    reader->reset_codec = true;
    return !fseeko(reader->file, (off_t)offset, SEEK_SET);
}

/* The older half is read whole, and then what the newer has after its copy of the set-up. */
static bool find_ring(struct trace_reader *reader)
{
    uint64_t start =
        round_up((uint64_t)ftello(reader->file) - (reader->held - reader->taken), PAGE_BYTES);
    struct ring_half halves[2] = {0};
    const size_t head = sizeof(*halves);

    if (pread(trace_fd(reader), halves, head, (off_t)start) != (ssize_t)head ||
        halves->bytes <= head || halves->bytes > INT64_MAX / 4)
        return false;
    (void)!pread(trace_fd(reader), halves + 1, head, (off_t)(start + halves->bytes));

    uint64_t bytes = halves->bytes;
    bool older = !halves[0].generation ||
                 (halves[1].generation && halves[1].generation < halves[0].generation);

    if (halves[!older].generation && halves[!older].setup_bytes < bytes - head) {
        reader->next_offset = start + !older * bytes + head + halves[!older].setup_bytes;
        reader->next_bytes = bytes - head - halves[!older].setup_bytes;
    }
    return reader->in_ring = seek_part(reader, start + older * bytes + head, bytes - head);
}

/* Lanes are read side by side, so what comes from a pipe is first copied to a temporary file. */
static bool open_blocks(struct trace_reader *reader)
{
    uint64_t header_end = TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES + reader->plain_bytes -
                          (reader->held - reader->taken);

    if (ftello(reader->file) < 0) {
        if (!(reader->copy = tmpfile()) || fseeko(reader->copy, (off_t)header_end, SEEK_SET))
            return false;
        do
            fwrite(reader->plain + reader->taken, 1, reader->held - reader->taken, reader->copy);
        while (refill(reader));
        if (fflush(reader->copy) || ferror(reader->copy))
            return false;
    }
    reader->blocks =
        blocks_open(fileno(reader->copy ?: reader->file), round_up(header_end, PAGE_BYTES),
                    reader->kinds, reader->row_count);
    return true;
}

static bool read_preamble(struct trace_reader *reader, char err[TRACE_ERROR_BYTES])
{
    uint8_t start[TRACE_MAGIC_BYTES + TRACE_FORMAT_BYTES];

    if (fread(start, sizeof(start), 1, reader->file) != 1 ||
        memcmp(start, TRACE_MAGIC, TRACE_MAGIC_BYTES) != 0) {
        snprintf(err, TRACE_ERROR_BYTES, "%s",
                 ferror(reader->file) ? strerror(errno) : "not an rdmasim trace");
        return false;
    }

    const uint8_t *format = start + TRACE_MAGIC_BYTES;
    unsigned version = format[0] | format[1] << 8, encoding = format[2] | format[3] << 8;

    reader->is_plain = encoding != TRACE_ZSTD;
    reader->left = UINT64_MAX;
    if (!version || version > TRACE_BLOCKS_VERSION) {
        snprintf(err, TRACE_ERROR_BYTES,
                 "trace format %u, but this rdmasim reads only up to %d: use a newer one", version,
                 TRACE_BLOCKS_VERSION);
        return false;
    }
    if (encoding > TRACE_BLOCKS ||
        (encoding == TRACE_BLOCKS) != (version == TRACE_BLOCKS_VERSION) || !read_header(reader) ||
        (encoding == TRACE_RING && !find_ring(reader)))
        snprintf(err, TRACE_ERROR_BYTES, "the trace's header is %s",
                 reader->at_eof ? "cut short" : "damaged");
    else if (reader->is_newer)
        snprintf(err, TRACE_ERROR_BYTES,
                 "it has events that this rdmasim does not know: use a newer one");
    else if (encoding == TRACE_BLOCKS && !open_blocks(reader))
        snprintf(err, TRACE_ERROR_BYTES, "cannot copy it to a temporary file: %s", strerror(errno));
    else
        return true;
    return false;
}

struct trace_reader *trace_reader_open(const char *path, char err[TRACE_ERROR_BYTES])
{
    struct trace_reader *reader = calloc(1, sizeof(*reader));

    if (!reader || !(reader->zstd = ZSTD_createDCtx()) || !(reader->file = fopen(path, "rbe"))) {
        snprintf(err, TRACE_ERROR_BYTES, "%s", strerror(errno));
    } else {
        ZSTD_DCtx_setParameter(reader->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
        if (read_preamble(reader, err))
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
    if (reader->copy)
        fclose(reader->copy);
    blocks_close(reader->blocks);
    ZSTD_freeDCtx(reader->zstd);
    json_decref(reader->header);
    json_decref(reader->result);
    stacks_free(&reader->stacks);
    free(reader);
}

/* A preload's trace has no result. It ends with the file, or at a zero where a kind should be. */
static bool plain_part_ends(struct trace_reader *reader)
{
    return (reader->taken == reader->held && !refill(reader)) || !reader->plain[reader->taken];
}

static enum trace_status read_record(struct trace_reader *reader)
{
    struct byte_source source = {next_byte, reader};
    uint64_t kind;

    if (reader->blocks)
        return blocks_read(reader->blocks, &reader->event);
    if (reader->result)
        return TRACE_END;
    while (reader->is_plain && plain_part_ends(reader)) {
        if (reader->in_ring && reader->at_eof && reader->left)
            return TRACE_TRUNCATED;
        if (!reader->next_offset || !seek_part(reader, reader->next_offset, reader->next_bytes))
            return TRACE_END;
        reader->next_offset = 0;
    }
    if (reader->reset_codec)
        memset(&reader->codec, 0, sizeof(reader->codec));
    if (varint_decode(source, &kind) && kind < reader->row_count) {
        if (kind == EVENT_NONE && (reader->result = read_json(reader)))
            return TRACE_END;
        if (kind != EVENT_NONE && (reader->event = event_decode(source, reader->kinds[kind],
                                                                &reader->codec, reader->text))) {
            reader->reset_codec = reader->in_ring && reader->event->kind == EVENT_gap;
            return TRACE_EVENT;
        }
    }
    return reader->at_eof ? TRACE_TRUNCATED : TRACE_DAMAGED;
}

enum trace_status trace_read_any(struct trace_reader *reader, const struct event **event)
{
    enum trace_status status = read_record(reader);

    if (status != TRACE_EVENT)
        return status;
    if (reader->event->kind >= NUMBERED_KINDS && !stacks_learn(&reader->stacks, reader->event))
        return TRACE_DAMAGED;
    *event = reader->event;
    return status;
}

enum trace_status trace_read(struct trace_reader *reader, const struct event **event)
{
    const struct event *any;
    enum trace_status status;

    while ((status = trace_read_any(reader, &any)) == TRACE_EVENT && any->kind >= NUMBERED_KINDS)
        continue;
    if (status == TRACE_EVENT)
        *event = any;
    return status;
}

struct stacks *trace_stacks(struct trace_reader *reader)
{
    return &reader->stacks;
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
