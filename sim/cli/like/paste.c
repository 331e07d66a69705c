/*
 * Reads pasted output. Labels are found anywhere in a line, so that a log's prefix does no harm,
 * nor does a web page that has joined the lines.
 */
#include "sim/cli/like/paste.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "sim/fabric/address.h"
#include "traces/connectx.h"

enum {
    WORD_BYTES = 80,
    FULL_GID_BYTES = 39, /* eight groups of four digits */
    MAX_LISTED_LABELS = 8,
    MAX_PASTED_DEVICES = 1024, /* each is compared with every other */
};

struct reader {
    struct device_list *devices;
    struct pasted_device *device; /* that the next values belong to, or NULL */
    enum tool tool;
    unsigned port;
    char *machine;
    struct origin origin;
    const char *end; /* of the text */
    char **unused;   /* labels */
    size_t unused_count;
    unsigned foreign_lines, first_foreign_line;
};

struct label;
typedef void label_reader(struct reader *reader, const struct label *label, const char *value);

struct label {
    enum tool tool;
    const char *text;
    label_reader *read;
    const char *key;
    bool of_port;
};

void like_note(struct origin origin, const char *format, ...)
{
    char text[sizeof(struct errbuf)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (origin.line)
        log_msg("--like: %s:%u: %s", origin.path, origin.line, text);
    else
        log_msg("--like: %s: %s", origin.path, text);
}

const struct fact *fact_of(const struct pasted_device *device, unsigned port, const char *key)
{
    for (size_t i = 0; i < device->fact_count; i++)
        if (device->facts[i].port == port && strcmp(device->facts[i].key, key) == 0)
            return &device->facts[i];
    return NULL;
}

/* Copies the next word of the line, and returns what follows it. */
static const char *take_word(const char *text, char word[WORD_BYTES])
{
    size_t length = strcspn(text += *text == ' ', " \n");

    snprintf(word, WORD_BYTES, "%.*s", (int)MIN(length, WORD_BYTES), text);
    return text + length;
}

static bool is_small_number(const char *word, uint64_t min, uint64_t max, unsigned *number)
{
    uint64_t value = 0;
    bool good = parse_number(word, min, max, &value, &(struct errbuf){0});

    *number = (unsigned)value;
    return good;
}

static void open_device(struct reader *reader, enum tool tool, const char *name)
{
    struct device_list *devices = reader->devices;

    if (devices->count == MAX_PASTED_DEVICES)
        die("--like: %s shows more than %d devices", reader->origin.path, MAX_PASTED_DEVICES);
    APPEND(
        devices->rows, devices->count,
        (struct pasted_device){.name = name && *name ? xasprintf("%s", name) : NULL,
                               .machine = reader->machine ? xasprintf("%s", reader->machine) : NULL,
                               .tools = 1U << tool,
                               .follows = reader->tool == tool,
                               .origin = reader->origin});
    reader->device = &devices->rows[devices->count - 1];
    reader->tool = tool;
    reader->port = 0;
}

/* Output that has been through grep may lack the line that names the port. */
static unsigned current_port(struct reader *reader)
{
    reader->port = reader->port ?: 1;
    reader->device->ports = MAX(reader->device->ports, reader->port);
    return reader->port;
}

/* The first value holds: ibv_devinfo has a second max_sge, which is that of tag matching. */
static void keep(struct reader *reader, const char *key, bool of_port, const char *value)
{
    struct pasted_device *device = reader->device;
    unsigned port = of_port ? current_port(reader) : 0;

    if (!fact_of(device, port, key))
        APPEND(device->facts, device->fact_count,
               (struct fact){port, key, xasprintf("%s", value), reader->origin});
}

static void read_name(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES];
    const char *rest = take_word(value, word);
    char *quote = strchr(word, '\'');

    if (quote)
        *quote = '\0';
    open_device(reader, label->tool, rest == reader->end && !quote ? NULL : word);
    if (label->tool == TOOL_IBSTATUS && starts_with(rest, " port ")) {
        take_word(rest + strlen(" port"), word);
        if (!is_small_number(word, 1, MAX_PORTS_PER_HOST, &reader->port))
            reader->port = 0;
    }
}

static void read_port(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES];
    unsigned port;

    take_word(value, word);
    split_at(word, ":");
    if (is_small_number(word, 1, MAX_PORTS_PER_HOST, &port)) {
        reader->port = port;
        current_port(reader);
    } else if (isdigit((unsigned char)*word)) {
        like_note(reader->origin, "a host has at most %d ports, so port %s is left out",
                  MAX_PORTS_PER_HOST, word);
        reader->device = NULL;
    }
}

/* A number at the very end of the file may have lost digits. */
static bool take_number(struct reader *reader, const struct label *label, const char *value,
                        char word[WORD_BYTES])
{
    bool is_whole = take_word(value, word) != reader->end && *word;

    if (!is_whole)
        like_note(reader->origin, "'%s' is not used, since its value %s", label->text,
                  *word ? "may be cut short; if it is not, end the file with a newline"
                        : "is missing");
    return is_whole;
}

static void read_number(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES];

    if (take_number(reader, label, value, word))
        keep(reader, label->key, label->of_port, word);
}

/* In Gb/s. */
static void read_rate(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES], rate[WORD_BYTES + sizeof("Gb/s")];

    if (!take_number(reader, label, value, word))
        return;
    snprintf(rate, sizeof(rate), "%sGb/s", word);
    keep(reader, label->key, true, rate);
}

static void read_word(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES];

    take_word(value, word);
    keep(reader, label->key, label->of_port, word);
}

/* "PORT_ACTIVE (4)", "Initializing" or "4: ACTIVE" */
static void read_state(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES];
    const char *rest = take_word(value, word);

    if (isdigit((unsigned char)*word) && word[1] == ':')
        take_word(rest, word);

    const char *state = word + (starts_with(word, "PORT_") ? strlen("PORT_") : 0);

    keep(reader, label->key, true, strcasecmp(state, "Initializing") == 0 ? "init" : state);
}

/* "MT4129" names a Mellanox part. Other drivers print a description. */
static void read_card(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES];

    if (!take_number(reader, label, value, word) || !starts_with(word, "MT"))
        return;
    keep(reader, "vendor_part_id", false, word + strlen("MT"));
    snprintf(word, sizeof(word), "0x%04x", MELLANOX_VENDOR);
    keep(reader, "vendor_id", false, word);
}

/* It is the lower half of the port's first GID. */
static void read_port_guid(struct reader *reader, const struct label *label, const char *value)
{
    char word[WORD_BYTES], gid[WORD_BYTES];

    take_word(value, word);
    if (strlen(word) == strlen("0x0123456789abcdef"))
        snprintf(gid, sizeof(gid), "fe80::%.4s:%.4s:%.4s:%.4s", word + 2, word + 6, word + 10,
                 word + 14);
    else
        memcpy(gid, word, sizeof(gid));
    keep(reader, label->key, true, gid);
}

static bool has_gid(const struct pasted_device *device, const struct pasted_gid *gid)
{
    for (size_t i = 0; i < device->gid_count; i++)
        if (device->gids[i].port == gid->port && device->gids[i].index == gid->index)
            return true;
    return false;
}

static void keep_gid(struct reader *reader, struct pasted_gid gid)
{
    gid.origin = reader->origin;
    reader->device->ports = MAX(reader->device->ports, gid.port);
    if (gid.index >= MAX_GIDS)
        like_note(gid.origin, "GID index %u is left out, since sgid_index ends at %d", gid.index,
                  MAX_GIDS - 1);
    else if (has_gid(reader->device, &gid))
        like_note(gid.origin, "GID index %u is given twice, and the first holds", gid.index);
    else
        APPEND(reader->device->gids, reader->device->gid_count, gid);
}

/* "GID[  3]: ::ffff:10.0.0.1, RoCE v2". Before rdma-core 29 it has all its digits, and no type. */
static void read_gid(struct reader *reader, const struct label *label, const char *value)
{
    struct pasted_gid gid = {.port = current_port(reader)};
    char index[WORD_BYTES], word[WORD_BYTES];
    const char *rest = take_word(take_word(value, index), word);
    bool has_type = split_at(word, ",");

    if (has_type && starts_with(rest, " RoCE v") && rest[7] && strchr("12", rest[7]))
        gid.version = (unsigned)(rest[7] - '0');
    if (split_at(index, "]") && is_small_number(index, 0, UINT16_MAX, &gid.index) &&
        (has_type || strlen(word) == FULL_GID_BYTES) &&
        inet_pton(AF_INET6, word, &gid.address) == 1)
        keep_gid(reader, gid);
    else
        like_note(reader->origin, "'%s' is not a whole GID, so it is left out", word);
}

/* clang-format off */
#define LIMIT(name) {TOOL_DEVINFO, name ":", read_number, name}

static const struct label labels[] = {
    {TOOL_DEVINFO, "hca_id:", read_name},
    {TOOL_DEVINFO, "transport:", read_word, FACT_TRANSPORT},
    {TOOL_DEVINFO, "node_guid:", read_word, "guid"},
    {TOOL_DEVINFO, "phys_port_cnt:", read_word, "ports"},
    LIMIT("vendor_id"), LIMIT("vendor_part_id"), LIMIT("max_mr_size"), LIMIT("max_qp"),
    LIMIT("max_qp_wr"), LIMIT("max_sge"), LIMIT("max_cq"), LIMIT("max_cqe"), LIMIT("max_mr"),
    LIMIT("max_pd"), LIMIT("max_qp_rd_atom"), LIMIT("max_res_rd_atom"), LIMIT("max_mw"),
    LIMIT("max_ah"), LIMIT("max_srq"), LIMIT("max_srq_wr"), LIMIT("max_msg_sz"),
    {TOOL_DEVINFO, "port:", read_port},
    {TOOL_DEVINFO, "state:", read_state, "state"},
    {TOOL_DEVINFO, "active_mtu:", read_number, "mtu", true},
    {TOOL_DEVINFO, "port_lid:", read_number, "lid", true},
    {TOOL_DEVINFO, "link_layer:", read_word, "link_layer", true},
    {TOOL_DEVINFO, "gid_tbl_len:", read_number, "gid_tbl_len", true},
    {TOOL_DEVINFO, "active_width:", read_word, FACT_LANES, true},
    {TOOL_DEVINFO, "active_speed:", read_rate, FACT_LANE_SPEED},
    {TOOL_DEVINFO, "GID[", read_gid},

    {TOOL_IBSTAT, "CA '", read_name},
    {TOOL_IBSTAT, "CA: '", read_name},
    {TOOL_IBSTAT, "CA type:", read_card},
    {TOOL_IBSTAT, "Number of ports:", read_word, "ports"},
    {TOOL_IBSTAT, "Node GUID:", read_word, "guid"},
    {TOOL_IBSTAT, "Port GUID:", read_port_guid, FACT_PORT_GID},
    {TOOL_IBSTAT, "Port ", read_port},
    {TOOL_IBSTAT, "State:", read_state, "state"},
    {TOOL_IBSTAT, "Rate:", read_rate, "speed"},
    {TOOL_IBSTAT, "Base lid:", read_number, "lid", true},
    {TOOL_IBSTAT, "Link layer:", read_word, "link_layer", true},

    {TOOL_IBSTATUS, "Infiniband device '", read_name},
    {TOOL_IBSTATUS, "default gid:", read_word, FACT_PORT_GID, true},
    {TOOL_IBSTATUS, "base lid:", read_number, "lid", true},
    {TOOL_IBSTATUS, "state:", read_state, "state"},
    {TOOL_IBSTATUS, "rate:", read_rate, "speed"},
    {TOOL_IBSTATUS, "link_layer:", read_word, "link_layer", true},
};
/* clang-format on */

/* Whether it is so much its tool's own that it shows a device whose name was cut off. */
static bool shows_a_device(const struct label *label, const char *value)
{
    if (label->read == read_state)
        return starts_with(value, " PORT_");
    if (label->read == read_port)
        return starts_with(value + strspn(value, " \n0123456789"), "state: PORT_");
    return strcasestr(label->text, "guid") || label->read == read_gid || label->read == read_card ||
           (strchr(label->text, '_') && label->read != read_word);
}

/* Returns whether a label begins here. */
static bool read_label(struct reader *reader, const char *text)
{
    for (const struct label *label = labels; label < labels + COUNT(labels); label++) {
        if (!starts_with(text, label->text))
            continue;

        const char *value = text + strlen(label->text);

        if (label->read != read_name && reader->tool != label->tool && shows_a_device(label, value))
            open_device(reader, label->tool, NULL);
        if (label->read == read_name || (reader->device && reader->tool == label->tool)) {
            label->read(reader, label, value);
            return true;
        }
    }
    return false;
}

/* A row of show_gids: DEV PORT INDEX GID [IPv4] VER [NETDEV]. Returns whether one begins here. */
static bool read_row(struct reader *reader, const char *text)
{
    char name[WORD_BYTES], port[WORD_BYTES], index[WORD_BYTES], word[WORD_BYTES];
    const char *rest = take_word(take_word(take_word(take_word(text, name), port), index), word);
    struct pasted_gid gid = {0};

    if (!isalpha((unsigned char)*name) ||
        !is_small_number(port, 1, MAX_PORTS_PER_HOST, &gid.port) ||
        !is_small_number(index, 0, UINT16_MAX, &gid.index) || !strchr(word, ':'))
        return false;
    if (inet_pton(AF_INET6, word, &gid.address) != 1 ||
        (rest == reader->end && strlen(word) != FULL_GID_BYTES)) {
        like_note(reader->origin, "'%s' is not a whole GID, so it is left out", word);
        return true;
    }
    rest = take_word(rest, word);
    if (strchr(word, '.'))
        rest = take_word(rest, word);
    if (strcasecmp(word, "v1") == 0 || strcasecmp(word, "v2") == 0) {
        gid.version = (unsigned)(word[1] - '0');
        rest = take_word(rest, word);
        take_word(rest, port); /* where lines are joined, a number shows that the next row began */
        if (strlen(word) < sizeof(gid.netdev) && !isdigit((unsigned char)*port) &&
            !strchr(word, '='))
            memcpy(gid.netdev, word, strlen(word));
    }
    if (reader->tool != TOOL_SHOW_GIDS || strcmp(reader->device->name, name) != 0 ||
        has_gid(reader->device, &gid))
        open_device(reader, TOOL_SHOW_GIDS, name);
    keep_gid(reader, gid);
    return true;
}

/* "[root@node1 ~]# ibstat", "me@node1:~$ ibstat" or "$ ibstat". It ends the output before it. */
static bool read_prompt(struct reader *reader, const char *line, size_t length)
{
    const char *at = memchr(line, '@', length), *sign = at ?: line;

    if (at)
        sign += strcspn(at, "#$%\n");
    if (!*sign || !strchr("#$%", *sign) || !strchr(" \n", sign[1]))
        return false;
    if (at) {
        free(reader->machine);
        reader->machine = xasprintf("%.*s", (int)strcspn(at + 1, " :]#$%"), at + 1);
    } else if (!memmem(line, length, "ib", strlen("ib")) &&
               !memmem(line, length, "gid", strlen("gid"))) {
        return false; /* a comment, or a heading */
    }
    reader->device = NULL;
    reader->tool = TOOL_NONE;
    return true;
}

static void count_unused(struct reader *reader, const char *line, size_t length)
{
    size_t label = strcspn(line, ":\n");

    if (strspn(line, "-=~. ") == length || starts_with(line, "DEV PORT INDEX") ||
        starts_with(line, "n_gids_found="))
        return;
    if (!reader->device || reader->tool == TOOL_SHOW_GIDS) {
        if (!reader->foreign_lines++)
            reader->first_foreign_line = reader->origin.line;
        return;
    }
    if (label == length || label >= WORD_BYTES / 2 || reader->unused_count == MAX_PASTED_DEVICES)
        return; /* such as the name of a capability */
    for (size_t i = 0; i < reader->unused_count; i++)
        if (strlen(reader->unused[i]) == label && starts_with(line, reader->unused[i]))
            return;
    APPEND(reader->unused, reader->unused_count, xasprintf("%.*s", (int)label, line));
}

static void read_line(struct reader *reader, const char *line, size_t length)
{
    bool is_used = read_prompt(reader, line, length);

    for (const char *word = line; word < line + length; word += strcspn(word, " \n") + 1) {
        if (starts_with(word, "phys state:"))
            word += strlen("phys "); /* not the state that is wanted */
        else
            is_used |= read_label(reader, word) || read_row(reader, word);
    }
    if (!is_used)
        count_unused(reader, line, length);
}

static void report_unused(struct reader *reader)
{
    struct origin file = {reader->origin.path};
    char *list = NULL;

    for (size_t i = 0; i < reader->unused_count; i++) {
        if (i < MAX_LISTED_LABELS)
            str_appendf(&list, "%s%s", i ? ", " : "", reader->unused[i]);
        free(reader->unused[i]);
    }
    if (reader->unused_count > MAX_LISTED_LABELS)
        str_appendf(&list, " and %zu more", reader->unused_count - MAX_LISTED_LABELS);
    if (list)
        like_note(file, "not used, since no setting has them: %s", list);
    if (reader->foreign_lines)
        like_note(file, "not used, since they describe no device: %u of its lines, from line %u on",
                  reader->foreign_lines, reader->first_foreign_line);
    free(list);
    free(reader->unused);
}

void paste_read(const char *path, struct device_list *devices)
{
    char *text = text_read(path);
    struct reader reader = {.devices = devices, .origin.path = path, .end = text + strlen(text)};
    size_t before = devices->count;

    for (const char *line = text; line < reader.end; line += strcspn(line, "\n") + 1) {
        reader.origin.line++;
        read_line(&reader, line, strcspn(line, "\n"));
    }
    if (devices->count == before)
        die("--like: %s shows no RDMA device; give the output of ibv_devinfo -v, show_gids or "
            "ibstat, or a trace",
            path);
    report_unused(&reader);
    free(reader.machine);
    free(text);
}
