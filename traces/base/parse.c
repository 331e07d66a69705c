#include "traces/base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_COMPARED_CHARS = 64, /* longer than any name, and a bound on the work for hostile input */
    MAX_DIGITS = 21,         /* times the largest unit, this still fits in 128 bits */
    EDIT_COST = 2,
    SUBSTRING_COST = 3, /* part of a name ranks between one typing mistake and two */
    MIN_SUBSTRING_CHARS = 3,
};

struct unit {
    const char *name;
    uint64_t factor;
};

bool set_error(struct errbuf *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->text, sizeof(err->text), format, arguments);
    va_end(arguments);
    for (char *c = err->text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
    return false;
}

bool prefix_error(struct errbuf *err, const char *format, ...)
{
    struct errbuf inner = *err;
    char context[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(context, sizeof(context), format, arguments);
    va_end(arguments);
    return set_error(err, "%s: %s", context, inner.text);
}

/* Levenshtein distance, over the first MAX_COMPARED_CHARS letters. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[MAX_COMPARED_CHARS + 1], length = strnlen(b, MAX_COMPARED_CHARS);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < MAX_COMPARED_CHARS; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t change =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(change, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

bool parse_name(const char *text, struct name_table table, const char *what, size_t *index,
                struct errbuf *err)
{
    const char *nearest = "";
    size_t best_score = SIZE_MAX;

    for (size_t i = 0; i < table.count; i++) {
        const char *name = *(const char *const *)((const char *)table.rows + i * table.stride);

        if (name && strcasecmp(text, name) == 0) {
            *index = i;
            return true;
        }
    }
    for (size_t i = 0; i < table.count; i++) {
        const char *name = *(const char *const *)((const char *)table.rows + i * table.stride);

        if (!name)
            continue;

        bool is_part = strlen(text) >= MIN_SUBSTRING_CHARS && strcasestr(name, text);
        size_t score = is_part ? SUBSTRING_COST : EDIT_COST * edit_distance(text, name);

        if (score < best_score) {
            best_score = score;
            nearest = name;
        }
    }
    set_error(err, "unknown %s '%.80s'; the nearest is '%s'", what, text, nearest);
    return false;
}

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value, struct errbuf *err)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[0]) || *end)
        return set_error(err, "'%.80s' is not a whole number", text);
    if (errno || *value < min || *value > max)
        return set_error(err, "'%.80s' is not between %" PRIu64 " and %" PRIu64, text, min, max);
    return true;
}

/* Not strtod(): the preload lives in programs that may have changed the decimal point. */
static bool parse_with_unit(const char *text, const struct unit *units, size_t count,
                            const char *what, uint64_t *value, struct errbuf *err)
{
    unsigned __int128 digits = 0, scale = 1;
    const char *c = text;
    size_t digit_count = 0, unit;
    bool fraction = false;

    for (; isdigit((unsigned char)*c) || (*c == '.' && !fraction); c++) {
        if (*c == '.') {
            fraction = true;
        } else if (++digit_count <= MAX_DIGITS) {
            digits = digits * 10 + (unsigned)(*c - '0');
            scale *= fraction ? 10 : 1;
        }
    }
    if (!digit_count || *c == ',' || *c == '.')
        return set_error(err, "'%.80s' is not %s", text, what);
    c += strspn(c, " ");
    if (!parse_name(c, (struct name_table){units, count, sizeof(*units)}, "unit", &unit, err))
        return *c ? prefix_error(err, "'%.80s' is not %s", text, what)
                  : set_error(err, "'%.80s' has no unit: give %s", text, what);
    digits = digits * units[unit].factor / scale;
    if (digit_count > MAX_DIGITS || digits > INT64_MAX)
        return set_error(err, "'%.80s' is too large", text);
    *value = (uint64_t)digits;
    return true;
}

bool parse_time(const char *text, uint64_t *ns, struct errbuf *err)
{
    static const struct unit units[] = {
        {"s", SECOND},       {"ms", MILLISECOND},  {"us", MICROSECOND}, {"ns", 1},
        {"µs", MICROSECOND}, {"min", 60 * SECOND}, {"m", 60 * SECOND},  {"h", 3600 * SECOND},
    };

    return parse_with_unit(text, units, COUNT(units), "a time, such as 40us or 20s", ns, err);
}

bool parse_size(const char *text, uint64_t *bytes, struct errbuf *err)
{
    static const struct unit units[] = {
        {"K", 1 << 10},   {"M", 1 << 20},   {"G", 1 << 30}, {"KiB", 1 << 10},
        {"MiB", 1 << 20}, {"GiB", 1 << 30}, {"B", 1},       {"", 1},
    };

    return parse_with_unit(text, units, COUNT(units), "a size, such as 512 or 64K", bytes, err);
}

bool parse_speed(const char *text, uint64_t *megabits, struct errbuf *err)
{
    static const struct unit units[] = {
        {"G", 1000},    {"M", 1},    {"Gb/s", 1000}, {"Mb/s", 1}, {"Gbps", 1000},   {"Mbps", 1},
        {"Gbit", 1000}, {"Mbit", 1}, {"Gb", 1000},   {"Mb", 1},   {"Gbit/s", 1000}, {"Mbit/s", 1},
    };

    return parse_with_unit(text, units, COUNT(units), "a speed, such as 25Gb/s", megabits, err);
}

bool parse_probability(const char *text, uint64_t *billionths, struct errbuf *err)
{
    static const struct unit units[] = {{"%", PROBABILITY_ONE / 100}, {"", PROBABILITY_ONE}};

    if (!parse_with_unit(text, units, COUNT(units), "a chance, such as 0.01", billionths, err))
        return false;
    return *billionths <= PROBABILITY_ONE || set_error(err, "'%.80s' is not between 0 and 1", text);
}

char *split_at(char *text, const char *separator)
{
    char *found = strstr(text, separator);

    if (!found)
        return NULL;
    *found = '\0';
    return found + strlen(separator);
}

char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

bool parse_on_off(const char *text, bool *on, struct errbuf *err)
{
    static const char *const states[] = {"off", "on"};
    size_t state = 0;
    bool ok = parse_name(text, NAME_TABLE(states), "value", &state, err);

    *on = state;
    return ok;
}
