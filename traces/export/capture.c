#include "traces/export/capture.h"

#include <dlfcn.h>
#include <pcap/pcap.h>

#include "traces/base/base.h"

struct capture {
    void *library;
    __typeof__(&pcap_dump) dump; /* looked up once, since every frame needs it */
    pcap_dumper_t *dumper;
    FILE *file;
    int first_error;
};

static void *look_up(const struct capture *capture, const char *name)
{
    void *found = dlsym(capture->library, name);

    if (!found)
        die("a capture needs a newer libpcap: %s", dlerror());
    return found;
}

#define PCAP(capture, name) ((__typeof__(&pcap_##name))look_up(capture, "pcap_" #name))

struct capture *capture_begin(FILE *out, int max_frame_bytes)
{
    struct capture *capture = NEW(struct capture);

    /* Debian has kept the older name. */
    capture->library = dlopen("libpcap.so.1", RTLD_LAZY) ?: dlopen("libpcap.so.0.8", RTLD_LAZY);
    if (!capture->library)
        die("a capture needs libpcap: %s", dlerror());

    pcap_t *format = PCAP(capture, open_dead_with_tstamp_precision)(DLT_EN10MB, max_frame_bytes,
                                                                    PCAP_TSTAMP_PRECISION_NANO);

    if (!format || !out || !(capture->dumper = PCAP(capture, dump_fopen)(format, out)))
        die("cannot write the capture");
    PCAP(capture, close)(format);
    capture->dump = PCAP(capture, dump);
    capture->file = out;
    return capture;
}

void capture_write(struct capture *capture, const uint8_t *frame, size_t length, uint64_t time_ns)
{
    /* With PCAP_TSTAMP_PRECISION_NANO, tv_usec holds nanoseconds. */
    const struct pcap_pkthdr header = {
        {(time_t)(time_ns / SECOND), (suseconds_t)(time_ns % SECOND)},
        (uint32_t)length,
        (uint32_t)length};

    capture->dump((u_char *)capture->dumper, &header, frame);
    if (!capture->first_error && ferror(capture->file))
        capture->first_error = errno ?: EIO;
}

bool capture_end(struct capture *capture)
{
    int error = capture->first_error;

    if (PCAP(capture, dump_flush)(capture->dumper) && !error)
        error = errno ?: EIO;
    PCAP(capture, dump_close)(capture->dumper);
    free(capture);
    errno = error;
    return !error;
}

bool capture_is_whole(const char *path)
{
    struct {
        uint32_t seconds, fraction, stored_bytes, wire_bytes;
    } frame;
    FILE *file = fopen(path, "re");
    off_t end = sizeof(struct pcap_file_header);

    if (!file)
        return false;
    while (!fseeko(file, end, SEEK_SET) && fread(&frame, sizeof(frame), 1, file) == 1)
        end += (off_t)(sizeof(frame) + frame.stored_bytes);

    bool whole = !fseeko(file, 0, SEEK_END) && ftello(file) == end;

    fclose(file);
    return whole;
}
