#include "traces/writer.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include "traces/format.h"

struct trace_writer {
    int fd, error;
    ZSTD_CCtx *zstd;
    struct codec codec;
    size_t used;
    uint8_t plain[TRACE_FRAME_BYTES];
    uint8_t compressed[ZSTD_COMPRESSBOUND(TRACE_FRAME_BYTES)];
};

static void write_file(struct trace_writer *writer, const uint8_t *bytes, size_t length)
{
    while (length && !writer->error) {
        ssize_t written = write(writer->fd, bytes, length);

        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno != EINTR) {
            writer->error = -errno;
        }
    }
}

static void end_frame(struct trace_writer *writer)
{
    size_t length = ZSTD_compress2(writer->zstd, writer->compressed, sizeof(writer->compressed),
                                   writer->plain, writer->used);

    if (ZSTD_isError(length))
        writer->error = -ENOMEM;
    write_file(writer, writer->compressed, length);
    writer->used = 0;
}

static void append(struct trace_writer *writer, const uint8_t *bytes, size_t length)
{
    while (length) {
        size_t room = TRACE_FRAME_BYTES - writer->used, part = length < room ? length : room;

        memcpy(writer->plain + writer->used, bytes, part);
        writer->used += part;
        bytes += part;
        length -= part;
        if (writer->used == TRACE_FRAME_BYTES)
            end_frame(writer);
    }
}

static void append_json(struct trace_writer *writer, const json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    uint8_t head[1 + VARINT_MAX_BYTES] = {EVENT_NONE};

    if (!text || strlen(text) > TRACE_MAX_JSON_BYTES) {
        writer->error = text ? -EFBIG : -ENOMEM;
    } else {
        append(writer, head, 1 + varint_encode(head + 1, strlen(text)));
        append(writer, (const uint8_t *)text, strlen(text));
        end_frame(writer);
    }
    free(text);
}

struct trace_writer *trace_writer_open(int fd, json_t *header)
{
    struct trace_writer *writer = calloc(1, sizeof(*writer));
    static const uint8_t version[TRACE_FORMAT_BYTES] = {TRACE_VERSION, 0, TRACE_ZSTD, 0};

    if (!writer || !(writer->zstd = ZSTD_createCCtx())) {
        free(writer);
        return NULL;
    }
    writer->fd = fd;
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
    write_file(writer, (const uint8_t *)TRACE_MAGIC, TRACE_MAGIC_BYTES);
    write_file(writer, version, sizeof(version));

    json_t *rows = json_array();

    for (int kind = 1; kind < EVENT_KINDS; kind++)
        json_array_append_new(rows,
                              json_pack("[ss]", event_rows[kind].name, event_rows[kind].fields));
    json_object_set_new(header, "events", rows);
    append_json(writer, header);
    return writer;
}

void trace_write(struct trace_writer *writer, const struct event *event)
{
    uint8_t bytes[EVENT_MAX_BYTES];

    assert(event->kind != EVENT_NONE && event->kind < EVENT_KINDS);
    assert(event->count <= EVENT_MAX_FIELDS);
    append(writer, bytes, event_encode(bytes, event, &writer->codec));
}

int trace_writer_close(struct trace_writer *writer, const json_t *result)
{
    append_json(writer, result);
    if (close(writer->fd) && !writer->error)
        writer->error = -errno;

    int error = writer->error;

    ZSTD_freeCCtx(writer->zstd);
    free(writer);
    return error;
}
