/* A pcap file of Ethernet frames. A process writes one at most. */
#ifndef TRACES_EXPORT_CAPTURE_H
#define TRACES_EXPORT_CAPTURE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

void capture_open(FILE *out, int longest_frame); /* dies if it cannot */
void capture_add(const uint8_t *frame, size_t length, uint64_t time_ns);
bool capture_close(void); /* false, with errno, if it was not all written */

#endif
