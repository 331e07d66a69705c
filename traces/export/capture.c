/* libpcap is loaded only when needed: it brings six more libraries, and a twentieth of a short run.
 */
#include "traces/export/capture.h"

#include <dlfcn.h>
#include <pcap/pcap.h>

#include "traces/base/base.h"

static void *library;
static pcap_dumper_t *dumper;
static FILE *file;
static int first_error;

static void *function(const char *name)
{
    /* Debian has kept the older name. */
    if (!library &&
        !(library = dlopen("libpcap.so.1", RTLD_LAZY) ?: dlopen("libpcap.so.0.8", RTLD_LAZY)))
        die("a capture needs libpcap: %s", dlerror());

    void *found = dlsym(library, name);

    if (!found)
        die("a capture needs a newer libpcap: %s", dlerror());
    return found;
}

#define PCAP(name) ((__typeof__(&pcap_##name))function("pcap_" #name))

void capture_open(FILE *out, int longest_frame)
{
    pcap_t *format = PCAP(open_dead_with_tstamp_precision)(DLT_EN10MB, longest_frame,
                                                           PCAP_TSTAMP_PRECISION_NANO);

    if (!format || !out || !(dumper = PCAP(dump_fopen)(format, out)))
        die("cannot write the capture");
    PCAP(close)(format);
    file = out;
}

void capture_add(const uint8_t *frame, size_t length, uint64_t time_ns)
{
    static __typeof__(&pcap_dump) dump;
    const struct pcap_pkthdr header = {
        {(time_t)(time_ns / SECOND), (suseconds_t)(time_ns % SECOND)},
        (uint32_t)length,
        (uint32_t)length};

    dump = dump ?: PCAP(dump);
    dump((u_char *)dumper, &header, frame);
    if (!first_error && ferror(file))
        first_error = errno ?: EIO;
}

bool capture_close(void)
{
    if (PCAP(dump_flush)(dumper) && !first_error)
        first_error = errno ?: EIO;
    PCAP(dump_close)(dumper);
    errno = first_error;
    return !first_error;
}
