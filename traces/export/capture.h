/*
 * A pcap file of Ethernet frames, written by libpcap. That library is loaded only when a capture is
 * opened, because it brings six more, and loading them adds a twentieth to a short run.
 */
#ifndef TRACES_EXPORT_CAPTURE_H
#define TRACES_EXPORT_CAPTURE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct capture;

struct capture *capture_begin(FILE *out, int max_frame_bytes); /* takes over the file, or dies */
void capture_write(struct capture *capture, const uint8_t *frame, size_t length, uint64_t time_ns);
bool capture_end(struct capture *capture); /* false, with errno, if it was not all written */

/* Whether a capture that was written here ends where a frame does. */
bool capture_is_whole(const char *path);

#endif
