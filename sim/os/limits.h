/* Living within the caller's ulimit -v and ulimit -f, which also bind files in memory. */
#ifndef SIM_OS_LIMITS_H
#define SIM_OS_LIMITS_H

#include <stdint.h>

/* Ends the command, naming the limit, if one leaves too little for any run. */
void limits_check(void);

/*
 * The size of each open device's file: DEVICE_FILE_BYTES, or less under a limit. Only the first so
 * many of its slots are used, and its rings start after those.
 */
uint64_t device_file_bytes(void);
uint32_t device_file_handles(void);
uint64_t device_rings_offset(void);

/* For when that memory has run out. If a limit is the reason, ends the command and names it. */
void limits_blame(const char *what);

#endif
