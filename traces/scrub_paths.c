/* Replaces the folders of a path. A file keeps its name, by which a replay finds it again. */
#include <ctype.h>
#include <xxhash.h>

#include "traces/scrub_state.h"

/* What ends a path, besides a space. */
#define PATH_ENDS "\t\n=:,;'\"`()<>|&"

/* What packages install and the kernel shows is the same for everybody, and a replay needs it. */
static bool is_system_folder(const char *path, size_t length)
{
    static const char *const roots[] = {"/usr/lib/", "/usr/lib64/", "/usr/libexec/", "/usr/share/",
                                        "/lib/",     "/lib64/",     "/sys/",         "/proc/"};

    for (size_t i = 0; i < COUNT(roots); i++)
        if (starts_with(path, roots[i]))
            return !memmem(path, length, "/../", strlen("/../"));
    return false;
}

/* Whether each of its parts is a name that any system or project has. */
static bool is_common_folder(const char *path, size_t length)
{
    static const char common[] = "//./../~/usr/local/opt/bin/sbin/lib/lib64/etc/var/run/tmp/dev/"
                                 "shm/fd/infiniband/hugepages/home/"
                                 "build/src/test/tests/examples/target/debug/release/";
    bool is_common = true;

    for (const char *part = path; part < path + length && is_common;
         part += strcspn(part, "/") + 1) {
        char *wanted = xasprintf("/%.*s/", (int)strcspn(part, "/"), part);

        is_common = strstr(common, wanted);
        free(wanted);
    }
    return is_common;
}

/* Such as 25Gb/s, 1/2 or 10.0.0.0/24. */
static bool is_ratio(const char *text, size_t length)
{
    const char *slash = memchr(text, '/', length), *rest = slash + 1;
    size_t rest_bytes = length - (size_t)(rest - text);

    return isdigit((unsigned char)*text) && rest_bytes &&
           (strspn(rest, "0123456789") >= rest_bytes || (rest_bytes == 1 && *rest == 's'));
}

/* In one word, "/data/My Project/file" is one path, and "/data/file -o other/file" is not. */
static size_t path_bytes(const char *text, enum scrub_style style)
{
    size_t length = strcspn(text, " " PATH_ENDS);

    if (style != SCRUB_WORD || !memchr(text, '/', length))
        return length;
    for (size_t end = length; text[end] == ' ' && !strchr("/.~-$@", text[end + 1]);) {
        size_t part = strcspn(text + end + 1, " " PATH_ENDS);
        bool has_slash = memchr(text + end + 1, '/', part);

        end += 1 + part;
        if (has_slash)
            length = end;
    }
    return length;
}

/* The bytes up to the file's name. A path that is known to be a folder has no such name. */
static size_t folder_bytes(struct scrubber *scrubber, const char *path, size_t length)
{
    size_t folder = 0;

    for (size_t i = 0; i < length; i++) {
        if (path[i] == '/') {
            map_put(&scrubber->known_folders, XXH3_64bits(path, i), scrubber);
            folder = i + 1;
        }
    }
    return map_get(&scrubber->known_folders, XXH3_64bits(path, length)) ? length : folder;
}

size_t replace_folder(struct scrubber *scrubber, char **out, const char *text,
                      enum scrub_style style)
{
    size_t length = path_bytes(text, style);

    if (strchr("-@", *text) || !memchr(text, '/', length) || is_ratio(text, length))
        return 0;
    length = folder_bytes(scrubber, text, length);

    char *folder = xasprintf("%.*s", (int)length, text);
    bool has_slash = text[length - 1] == '/';
    bool is_kept = is_system_folder(folder, length) || is_common_folder(folder, length);

    if (!is_kept)
        str_appendf(out, "%s" SCRUBBED_FOLDER "%u%s", *text == '/' ? "/" : "",
                    scrub_number(&scrubber->folders, text, length - has_slash),
                    has_slash ? "/" : "");
    free(folder);
    return is_kept ? 0 : length;
}
