/* What the files of the scrubber share. */
#ifndef TRACES_SCRUB_STATE_H
#define TRACES_SCRUB_STATE_H

#include "traces/base/base.h"
#include "traces/base/map.h"
#include "traces/scrub.h"

struct hidden_name {
    char *text;
    bool is_user;
    unsigned number; /* among the users, or among the others */
};

struct scrubber {
    struct map addresses, hardware_ids, dates, folders, texts; /* for scrub_number() */
    struct map known_folders; /* every path that has been seen with a slash after it */
    struct hidden_name *names;
    size_t name_count;
    unsigned user_count;
    uint64_t earliest_ns; /* of the wall clocks; it becomes 0 */
};

/* Numbers the originals from 1, in the order in which they come. */
unsigned scrub_number(struct map *map, const void *bytes, size_t length);

/* Each appends a replacement for the start of `text`, and returns the bytes it used, or 0. */
size_t replace_address(struct scrubber *scrubber, char **out, const char *text);
size_t replace_hardware_id(struct scrubber *scrubber, char **out, const char *text, bool after_0x);
size_t replace_date(struct scrubber *scrubber, char **out, const char *text);
size_t replace_folder(struct scrubber *scrubber, char **out, const char *text,
                      enum scrub_style style);

#endif
