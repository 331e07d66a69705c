#include "traces/scrub.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <xxhash.h>

#include "traces/base/base.h"
#include "traces/base/map.h"
#include "traces/print.h"

#define LINK_LOCAL_PREFIX 0xfe800000
#define DOCUMENTATION_PREFIX 0x20010db8 /* RFC 3849 */

struct scrubber {
    struct map addresses, folders; /* a number from 1, by a hash of the original */
    char **names;
    size_t name_count;
};

struct scrubber *scrubber_new(void)
{
    return NEW(struct scrubber);
}

void scrubber_free(struct scrubber *scrubber)
{
    for (size_t i = 0; i < scrubber->name_count; i++)
        free(scrubber->names[i]);
    free(scrubber->names);
    map_clear(&scrubber->addresses);
    map_clear(&scrubber->folders);
    free(scrubber);
}

static unsigned number_for(struct map *map, const void *bytes, size_t length)
{
    uint64_t key = XXH3_64bits(bytes, length);

    if (!map_get(map, key))
        map_put(map, key, (void *)(map->count + 1));
    return (unsigned)(uintptr_t)map_get(map, key);
}

void scrubber_hide_name(struct scrubber *scrubber, const char *name)
{
    for (size_t i = 0; i < scrubber->name_count; i++)
        if (strcasecmp(scrubber->names[i], name) == 0)
            return;
    if (*name)
        APPEND(scrubber->names, scrubber->name_count, xasprintf("%s", name));
}

/*
 * Maps into 198.19.0.0/16, which RFC 2544 reserves for tests. Wildcard, loopback and multicast
 * addresses, and the simulator's own 198.18.0.0/16, reveal nothing and are kept.
 */
static void scrub_ipv4(struct scrubber *scrubber, uint8_t *bytes)
{
    if (!bytes[0] || bytes[0] == 127 || bytes[0] >= 224 || (bytes[0] == 198 && bytes[1] == 18))
        return;

    unsigned number = number_for(&scrubber->addresses, bytes, 4);

    memcpy(bytes, (uint8_t[]){198, 19, (uint8_t)(number >> 8), (uint8_t)number}, 4);
}

/* An address keeps its class, since the checks depend on it. */
static void scrub_ipv6(struct scrubber *scrubber, struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        scrub_ipv4(scrubber, address->s6_addr + 12);
    else if (!IN6_IS_ADDR_UNSPECIFIED(address) && !IN6_IS_ADDR_LOOPBACK(address) &&
             !IN6_IS_ADDR_MULTICAST(address))
        *address = (struct in6_addr){
            .s6_addr32 = {
                htonl(IN6_IS_ADDR_LINKLOCAL(address) ? LINK_LOCAL_PREFIX : DOCUMENTATION_PREFIX), 0,
                0, htonl(number_for(&scrubber->addresses, address, sizeof(*address)))}};
}

/* Each replace_*() appends a replacement for the start of `text`, and returns the bytes it used. */
static size_t replace_address(struct scrubber *scrubber, char **out, const char *text)
{
    char word[INET6_ADDRSTRLEN];
    struct in6_addr address;

    for (size_t length = MIN(strspn(text, "0123456789abcdefABCDEF:."), sizeof(word) - 1);
         length > 1; length--) {
        snprintf(word, sizeof(word), "%.*s", (int)length, text);

        int family = strchr(word, ':') ? AF_INET6 : AF_INET;

        if (isalnum((unsigned char)text[length]) ||
            (text[length] == '.' && isdigit((unsigned char)text[length + 1])) ||
            inet_pton(family, word, &address) != 1)
            continue;
        if (family == AF_INET6)
            scrub_ipv6(scrubber, &address);
        else
            scrub_ipv4(scrubber, address.s6_addr);
        str_appendf(out, "%s", inet_ntop(family, &address, word, sizeof(word)));
        return length;
    }
    return 0;
}

static size_t replace_name(struct scrubber *scrubber, char **out, const char *text)
{
    size_t best = 0, length = 0;

    for (size_t i = 0; i < scrubber->name_count; i++) {
        size_t own = strlen(scrubber->names[i]);

        if (own > length && strncasecmp(text, scrubber->names[i], own) == 0 &&
            !isalnum((unsigned char)text[own])) {
            best = i;
            length = own;
        }
    }
    if (!length)
        return 0;
    str_appendf(out, "machine%zu", best + 1);
    while (text[length] == '.' && isalpha((unsigned char)text[length + 1]))
        length += 1 + strspn(text + length + 1,
                             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");
    return length;
}

/* A file keeps its name. System folders are kept: they reveal nothing, and replay needs them. */
static size_t replace_folder(struct scrubber *scrubber, char **out, const char *text)
{
    static const char *const public[] = {"/usr/bin/", "/usr/sbin/", "/usr/lib", "/lib",
                                         "/bin/",     "/dev/",      "./"};
    size_t length = strcspn(text, " \t\n=:,'\"()");

    while (length && text[length - 1] != '/')
        length--;
    if (!length || (*text != '/' && *text != '.' && *text != '~' && !isalpha((unsigned char)*text)))
        return 0;
    for (size_t i = 0; i < COUNT(public); i++) {
        if (strncmp(text, public[i], strlen(public[i])) == 0 && (*text == '/' || length == 2)) {
            str_appendf(out, "%.*s", (int)length, text);
            return length;
        }
    }
    str_appendf(out, "%sfolder%u/", *text == '/' ? "/" : "",
                number_for(&scrubber->folders, text, length));
    return length;
}

char *scrubber_text(struct scrubber *scrubber, const char *text)
{
    char *out = xasprintf("%s", "");

    for (const char *at = text; *at;) {
        /* As in -a10.0.0.1, an option's value may follow its letter at once. */
        bool begins =
            at == text || !isalnum((unsigned char)at[-1]) || (at == text + 2 && *text == '-');
        bool may_be_path = begins && (at == text || strchr(" \t\n=:,'\"(", at[-1]) ||
                                      (at == text + 2 && *text == '-'));
        size_t taken = may_be_path ? replace_folder(scrubber, &out, at) : 0;

        if (!taken && begins && !(taken = replace_name(scrubber, &out, at)) &&
            !(at > text && at[-1] == '.' && at - 1 > text && isdigit((unsigned char)at[-2])))
            taken = replace_address(scrubber, &out, at);
        if (!taken)
            str_appendf(&out, "%c", *at);
        at += taken ?: 1;
    }
    return out;
}

// NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth
json_t *scrubber_json(struct scrubber *scrubber, const json_t *json)
{
    json_t *copy = json_copy((json_t *)json), *value;
    const char *key;
    size_t index;

    if (json_is_string(json)) {
        char *text = scrubber_text(scrubber, json_string_value(json));

        json_decref(copy);
        copy = json_escaped(text);
        free(text);
    }
    json_array_foreach (json, index, value)
        json_array_set_new(copy, index, scrubber_json(scrubber, value));
    json_object_foreach ((json_t *)json, key, value)
        json_object_set_new(copy, key, scrubber_json(scrubber, value));
    return copy;
}
