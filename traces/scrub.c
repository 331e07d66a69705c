#include <ctype.h>
#include <xxhash.h>

#include "traces/scrub_state.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    /* A shorter name of a user is also an option's letter, so it is replaced only in a path. */
    MIN_USER_CHARS = 3,
    /* Each is tried at every word, and a damaged trace may hold any number. */
    MAX_NAMES = 10000,
};

struct scrubber *scrubber_new(void)
{
    struct scrubber *scrubber = NEW(struct scrubber);

    scrubber->earliest_ns = NEVER;
    return scrubber;
}

void scrubber_free(struct scrubber *scrubber)
{
    struct map *const maps[] = {&scrubber->addresses, &scrubber->hardware_ids,
                                &scrubber->dates,     &scrubber->folders,
                                &scrubber->texts,     &scrubber->known_folders};

    for (size_t i = 0; i < COUNT(maps); i++)
        map_clear(maps[i]);
    for (size_t i = 0; i < scrubber->name_count; i++)
        free(scrubber->names[i].text);
    free(scrubber->names);
    free(scrubber);
}

unsigned scrub_number(struct map *map, const void *bytes, size_t length)
{
    uint64_t key = XXH3_64bits(bytes, length);

    if (!map_get(map, key))
        map_put(map, key, (void *)(map->count + 1));
    return (unsigned)(uintptr_t)map_get(map, key);
}

static void add_name(struct scrubber *scrubber, const char *name, bool is_user)
{
    for (size_t i = 0; i < scrubber->name_count; i++)
        if (strcasecmp(scrubber->names[i].text, name) == 0)
            return;
    if (!*name)
        return;
    if (scrubber->name_count == MAX_NAMES)
        die("the traces hold more than %d names of hosts and users", MAX_NAMES);

    unsigned number = is_user ? ++scrubber->user_count
                              : (unsigned)scrubber->name_count + 1 - scrubber->user_count;

    APPEND(scrubber->names, scrubber->name_count,
           (struct hidden_name){xasprintf("%s", name), is_user, number});
}

void scrubber_hide_name(struct scrubber *scrubber, const char *name)
{
    add_name(scrubber, name, false);
}

void scrubber_hide_user(struct scrubber *scrubber, const char *name)
{
    if (strcmp(name, "root") != 0 && !isdigit((unsigned char)*name) && *name != '.' && *name != '-')
        add_name(scrubber, name, true);
}

static size_t user_bytes(const char *text)
{
    size_t length = 0;

    while (!isascii(text[length]) ||
           (text[length] && strchr(LETTERS_AND_DIGITS "._-", text[length])))
        length++;
    return length;
}

static bool follows(const char *text, const char *at, const char *before)
{
    size_t length = strlen(before);

    return (size_t)(at - text) >= length && strncasecmp(at - length, before, length) == 0;
}

/* Whether a word begins here. As in -a10.0.0.1, an option's value may follow its letter at once. */
static bool begins_word(const char *text, const char *at, const char *separators)
{
    if (at == text || (at == text + 2 && *text == '-' && isalpha((unsigned char)text[1])))
        return true;
    return separators ? strchr(separators, at[-1]) != NULL : !isalnum((unsigned char)at[-1]);
}

static void learn_users(struct scrubber *scrubber, const char *text)
{
    static const char *const signs[] = {"/home/", "/homes/",   "/users/",  "~",
                                        "user=",  "username=", "logname=", "--user "};

    for (const char *at = text; *at; at++) {
        bool is_user = (at == text || strchr(" =,'\"/", at[-1])) && at[user_bytes(at)] == '@';

        for (size_t i = 0; i < COUNT(signs); i++)
            is_user |= follows(text, at, signs[i]);
        if (!is_user)
            continue;

        char *name = xasprintf("%.*s", (int)user_bytes(at), at);

        scrubber_hide_user(scrubber, name);
        free(name);
    }
}

static bool name_is_at(const struct hidden_name *name, const char *text, const char *at)
{
    size_t length = strlen(name->text);

    if (strncasecmp(at, name->text, length) != 0 || isalnum((unsigned char)at[length]))
        return false;
    if (!name->is_user)
        return true;
    /* A user may be called test or admin, and an option must keep its name. */
    if (at == text + 2 && starts_with(text, "--"))
        return false;
    return length >= MIN_USER_CHARS || at[length] == '@' || follows(text, at, "/home/") ||
           follows(text, at, "~") || follows(text, at, "=");
}

static size_t replace_name(struct scrubber *scrubber, char **out, const char *text, const char *at)
{
    const struct hidden_name *best = NULL;

    for (size_t i = 0; i < scrubber->name_count; i++) {
        const struct hidden_name *name = &scrubber->names[i];

        if (name_is_at(name, text, at) && (!best || strlen(name->text) > strlen(best->text)))
            best = name;
    }
    if (!best)
        return 0;

    size_t length = strlen(best->text);

    str_appendf(out, "%s%u", best->is_user ? "person" : "machine", best->number);
    /* A host's domain goes with it. */
    while (!best->is_user && at[length] == '.' && isalpha((unsigned char)at[length + 1]))
        length += 1 + strspn(at + length + 1, LETTERS_AND_DIGITS "-");
    return length;
}

/* The // of a URL begins no path, and the first slash after it does. */
static bool may_begin_path(const char *text, const char *at)
{
    const char *start = at;

    while (start > text && !strchr("/ ", start[-1]))
        start--;
    if (follows(text, start, "://"))
        return *at == '/';
    return !(follows(text, at, ":") && starts_with(at, "//")) &&
           begins_word(text, at, " \t\n=:,;'\"`()<>|&@");
}

static size_t replace_number(struct scrubber *scrubber, char **out, const char *text,
                             const char *at)
{
    bool is_word = begins_word(text, at, NULL);
    bool within_number = at > text + 1 && at[-1] == '.' && isdigit((unsigned char)at[-2]);
    size_t taken =
        at == text || !isdigit((unsigned char)at[-1]) ? replace_date(scrubber, out, at) : 0;

    /* udev names a device after its ID: enx and a MAC, or rocex and a GUID. */
    if (!taken && (is_word || at[-1] == 'x'))
        taken = replace_hardware_id(scrubber, out, at, follows(text, at, "0x"));
    return taken || !is_word || within_number ? taken : replace_address(scrubber, out, at);
}

char *scrubber_text(struct scrubber *scrubber, const char *text, enum scrub_style style)
{
    char *out = xasprintf("%s", "");

    if (style != SCRUB_NAMES)
        learn_users(scrubber, text);
    for (const char *at = text; *at;) {
        size_t taken = 0;

        if ((style == SCRUB_PROSE || style == SCRUB_WORD) && may_begin_path(text, at))
            taken = replace_folder(scrubber, &out, at, style);
        if (!taken && begins_word(text, at, NULL))
            taken = replace_name(scrubber, &out, text, at);
        if (!taken && style != SCRUB_NAMES)
            taken = replace_number(scrubber, &out, text, at);
        if (!taken)
            str_appendf(&out, "%c", *at);
        at += taken ?: 1;
    }
    return out;
}
