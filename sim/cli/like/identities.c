/* Addresses, LIDs and GUIDs, where several hosts are like one machine. */
#include <arpa/inet.h>
#include <endian.h>
#include <inttypes.h>

#include "sim/cli/like/paste.h"
#include "sim/fabric/address.h"

enum identity_kind { IDENTITY_ADDRESS, IDENTITY_LID, IDENTITY_GUID };

/* `low` is the part that counts on. */
struct identity_value {
    enum identity_kind kind;
    uint64_t high, low;
};

/* The setting's own reader says what the text means. */
static bool read_identity(const char *key, const char *text, struct identity_value *value)
{
    struct host_setup setup = {0};
    const struct network_setup *read = &setup.network;
    uint64_t halves[2];

    if (!setup_apply(&setup, key, text, &(struct errbuf){0}))
        return false;
    memcpy(halves, &read->addresses[0].address, sizeof(halves));
    if (read->address_count)
        *value = (struct identity_value){IDENTITY_ADDRESS, be64toh(halves[0]), be64toh(halves[1])};
    else
        *value = (struct identity_value){read->lid ? IDENTITY_LID : IDENTITY_GUID, 0,
                                         read->lid ?: read->guid};
    return read->address_count || value->low;
}

static uint64_t key_of(struct identity_value value)
{
    return hash64(hash64(value.kind, value.high), value.low);
}

void identity_reserve(struct like_settings *out, const char *key, const char *text)
{
    struct identity_value value;

    if (read_identity(key, text, &value))
        map_put(&out->reserved, key_of(value), out);
}

static struct identity_value next_free(const struct like_settings *out, struct identity_value value,
                                       uint32_t host)
{
    /* To start further on for each host keeps thousands of them from searching the same values. */
    for (value.low += MAX(host - 1, 1);; value.low++) {
        if (value.kind == IDENTITY_LID)
            value.low = (value.low - 1) % (FIRST_MULTICAST_LID - 1) + 1;

        bool is_edge =
            value.kind == IDENTITY_ADDRESS && !value.high && (uint8_t)(value.low + 1) <= 1;

        if (!is_edge && !map_get(&out->reserved, key_of(value)) &&
            !map_get(&out->taken, key_of(value)))
            return value;
        if (out->taken.count + out->reserved.count >= FIRST_MULTICAST_LID - 1 &&
            value.kind == IDENTITY_LID)
            die("--like: the hosts have more InfiniBand ports than there are LIDs for");
    }
}

static void append_identity(char **text, struct identity_value value)
{
    uint64_t halves[] = {htobe64(value.high), htobe64(value.low)};
    char buffer[INET6_ADDRSTRLEN];
    struct in6_addr address;

    memcpy(&address, halves, sizeof(address));
    if (value.kind == IDENTITY_ADDRESS)
        str_appendf(text, "%s", address_text(&address, buffer));
    else
        str_appendf(text, value.kind == IDENTITY_LID ? "%" PRIu64 : "0x%016" PRIx64, value.low);
}

/* A port may list an address more than once, and it is then replaced by the same one each time. */
char *identity_take(struct like_settings *out, const char *key, const char *values, uint32_t host)
{
    struct identity_value asked[MAX_CHOSEN_ADDRESSES], given[MAX_CHOSEN_ADDRESSES];
    char *copy = xasprintf("%s", values), *rest = copy, *text = NULL;
    size_t count = 0;

    for (char *word; (word = strsep(&rest, ",")); count++) {
        const char *prefix = split_at(word, "/");
        size_t first = 0;

        if (count == COUNT(asked) || !read_identity(key, word, &asked[count])) {
            free(text);
            text = xasprintf("%s", values); /* for the setting to refuse */
            break;
        }
        while (key_of(asked[first]) != key_of(asked[count]))
            first++;
        if (first < count)
            given[count] = given[first];
        else if (map_get(&out->taken, key_of(asked[count])))
            given[count] = next_free(out, asked[count], host);
        else
            given[count] = asked[count];
        map_put(&out->taken, key_of(given[count]), out);
        str_appendf(&text, "%s", count ? "," : "");
        append_identity(&text, given[count]);
        if (prefix)
            str_appendf(&text, "/%s", prefix);
    }
    free(copy);
    return text;
}
