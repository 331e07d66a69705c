/* Replaces what is known by its form: IP addresses and GIDs, MACs and GUIDs, and dates. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "traces/scrub_state.h"

#define LINK_LOCAL_PREFIX 0xfe800000
#define DOCUMENTATION_PREFIX 0x20010db8 /* RFC 3849 */
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

/* In hexadecimal digits. An IPoIB link address is a QPN and a GID. */
enum { MAC_DIGITS = 12, GUID_DIGITS = 16, GID_DIGITS = 32, IPOIB_DIGITS = 40 };

/* Replaced dates count up from 1970, so that names which differed only in their date still do. */
enum { FIRST_YEAR = 1970, YEARS = 30, DAYS = 28 };

/*
 * Maps into 198.19.0.0/16, which RFC 2544 reserves for tests. Wildcard, loopback and multicast
 * addresses, and the simulator's own 198.18.0.0/16, reveal nothing and are kept.
 */
static void scrub_ipv4(struct scrubber *scrubber, uint8_t *bytes)
{
    if (!bytes[0] || bytes[0] == 127 || bytes[0] >= 224 || (bytes[0] == 198 && bytes[1] == 18))
        return;

    unsigned number = scrub_number(&scrubber->addresses, bytes, 4);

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
                0, htonl(scrub_number(&scrubber->addresses, address, sizeof(*address)))}};
}

/* As in ip-10-1-2-3, the names that clouds give to their machines. */
static size_t replace_dashed_address(struct scrubber *scrubber, char **out, const char *text)
{
    char word[INET_ADDRSTRLEN] = "";
    size_t length = 0;
    uint8_t bytes[4];

    for (size_t dashes = 0; length < sizeof(word) - 1; length++) {
        if (!isdigit((unsigned char)text[length]) && (text[length] != '-' || ++dashes > 3))
            break;
        word[length] = (char)(text[length] == '-' ? '.' : text[length]);
    }
    if (isalnum((unsigned char)text[length]) || inet_pton(AF_INET, word, bytes) != 1)
        return 0;
    scrub_ipv4(scrubber, bytes);
    str_appendf(out, "%u-%u-%u-%u", bytes[0], bytes[1], bytes[2], bytes[3]);
    return length;
}

size_t replace_address(struct scrubber *scrubber, char **out, const char *text)
{
    char word[INET6_ADDRSTRLEN];
    struct in6_addr address;

    for (size_t length = MIN(strspn(text, HEX_DIGITS ":."), sizeof(word) - 1); length > 1;
         length--) {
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
    return replace_dashed_address(scrubber, out, text);
}

/* In a shape, x is a hexadecimal digit and 9 a decimal one. Returns the shape's length, or 0. */
static size_t match_shape(const char *text, const char *shape)
{
    size_t i = 0;

    for (; shape[i]; i++) {
        unsigned char c = (unsigned char)text[i];

        if (shape[i] == 'x' ? !isxdigit(c) : (shape[i] == '9' ? !isdigit(c) : text[i] != shape[i]))
            return 0;
    }
    return i;
}

/* Groups of two or of four digits with one separator, or a single group. Returns their length. */
static size_t match_groups(const char *text)
{
    size_t group = strspn(text, HEX_DIGITS), length = group;
    char separator = text[group];

    if ((group != 2 && group != 4) || !separator || !strchr(":-.", separator))
        return length;
    while (text[length] == separator && strspn(text + length + 1, HEX_DIGITS) == group)
        length += 1 + group;
    return length;
}

/* A count, a mask or a memory address has the form of an ID too, and a replay needs it. */
static bool is_plain_number(const char *digits, bool after_0x)
{
    if (!digits[strspn(digits, "0f")] || starts_with(digits, "0000"))
        return true;
    return after_0x
               ? strlen(digits) == MAC_DIGITS
               : !digits[strspn(digits, DIGITS)] && strlen(digits) != GID_DIGITS && *digits != '0';
}

/* Writes the digits in place of those of the text, and keeps its separators. */
static void append_in_shape(char **out, const char *text, size_t length, const char *digits,
                            bool hex)
{
    for (size_t i = 0; i < length; i++)
        str_appendf(out, "%c",
                    (hex ? isxdigit : isdigit)((unsigned char)text[i]) ? *digits++ : text[i]);
}

size_t replace_hardware_id(struct scrubber *scrubber, char **out, const char *text, bool after_0x)
{
    size_t length = match_shape(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") ?: match_groups(text),
           count = 0;
    char digits[IPOIB_DIGITS + 2] = "";

    for (size_t i = 0; i < length && count <= IPOIB_DIGITS; i++)
        if (isxdigit((unsigned char)text[i]))
            digits[count++] = (char)tolower((unsigned char)text[i]);

    bool is_grouped = count != length;
    bool is_ipv6 = (count == GID_DIGITS && text[4] == ':') || starts_with(text + length, "::");

    if ((count != MAC_DIGITS && count != GUID_DIGITS && count != GID_DIGITS &&
         (count != IPOIB_DIGITS || !is_grouped)) ||
        is_ipv6 || (!is_grouped && is_plain_number(digits, after_0x)))
        return 0;

    unsigned number = scrub_number(&scrubber->hardware_ids, digits, count);

    /* 02 marks an ID as locally administered, so that it is no vendor's. */
    snprintf(digits, sizeof(digits), "02%0*x", (int)count - 2, number);
    append_in_shape(out, text, length, digits, true);
    return length;
}

size_t replace_date(struct scrubber *scrubber, char **out, const char *text)
{
    static const char *const dates[] = {"2099-99-99", "2099_99_99", "2099.99.99", "20999999"};
    static const char *const times[] = {"99:99:99", "99-99-99", "99_99_99", "99.99.99",
                                        "999999",   "99:99",    "9999"};
    size_t length = 0, time_bytes = 0;
    char digits[32];

    for (size_t i = 0; i < COUNT(dates) && !length; i++)
        length = match_shape(text, dates[i]);
    for (size_t i = 0; length && i < COUNT(times) && !time_bytes; i++)
        if (text[length] && strchr("T_-. ", text[length]))
            time_bytes = match_shape(text + length + 1, times[i]);
    /* Eight digits alone are more often a number. */
    if (!length || (!time_bytes && isdigit((unsigned char)text[4])))
        return 0;
    length += time_bytes ? 1 + time_bytes : 0;
    if (isdigit((unsigned char)text[length]))
        return 0;

    unsigned index = scrub_number(&scrubber->dates, text, length) - 1;

    snprintf(digits, sizeof(digits), "%u01%02u000000", FIRST_YEAR + index / DAYS % YEARS,
             1 + index % DAYS);
    append_in_shape(out, text, length, digits, false);
    return length;
}
