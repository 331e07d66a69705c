#include "sim/core/code_points.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "traces/base/map.h"

#define STEM_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define OFFSET_MARK "+0x"

static struct {
    struct code_point **all; /* from the number POINTS on */
    size_t count;
    struct map numbers;
} known;

void code_stem(const char *path, char stem[MAX_STEM_LENGTH + 1])
{
    const char *name = basename(path);
    size_t length = 0;

    for (; length < MAX_STEM_LENGTH && name[length] && (name[length] != '.' || !length); length++)
        stem[length] = (char)(strchr(STEM_CHARACTERS, name[length]) ? name[length] : '_');
    stem[length] = '\0';
}

uint32_t code_point_number(const char *stem, uint32_t offset)
{
    uint64_t key = XXH3_64bits_withSeed(stem, strlen(stem), offset);
    uintptr_t number = (uintptr_t)map_get(&known.numbers, key);

    if (number)
        return (uint32_t)number;

    struct code_point *point = NEW(struct code_point);

    snprintf(point->stem, sizeof(point->stem), "%s", stem);
    point->offset = offset;
    point->name = xasprintf("%s" OFFSET_MARK "%" PRIx32, stem, offset);
    number = POINTS + known.count;
    APPEND(known.all, known.count, point);
    map_put(&known.numbers, key, (void *)number);
    return (uint32_t)number;
}

bool code_point_read(const char *text, uint32_t *number, struct errbuf *err)
{
    size_t length = strspn(text, STEM_CHARACTERS);
    char stem[MAX_STEM_LENGTH + 1], *end = NULL;
    uint64_t offset = 0;

    if (starts_with(text + length, OFFSET_MARK) &&
        isxdigit((unsigned char)text[length + strlen(OFFSET_MARK)]))
        offset = strtoull(text + length + 1, &end, 16);
    if (!length || length > MAX_STEM_LENGTH || !end || *end || offset > UINT32_MAX)
        return set_error(err,
                         "'%.80s' is not an instruction, such as libring+0x1a2b: a file's name up "
                         "to its first dot, and an offset in that file",
                         text);
    snprintf(stem, sizeof(stem), "%.*s", (int)length, text);
    *number = code_point_number(stem, (uint32_t)offset);
    return true;
}

const struct code_point *code_point_of(uint64_t number)
{
    return number >= POINTS && number - POINTS < known.count ? known.all[number - POINTS] : NULL;
}
