#include <iconv.h>
#include <stdio.h>

#include "sim/cli/like/paste.h"

/* Far more than any host's output. It stops a file that never ends. */
enum { MAX_PASTE_BYTES = 4 << 20 };

/* PowerShell and Notepad write UTF-16, with a byte order mark. A unit that is cut off is dropped.
 */
static char *from_utf16(const char *path, char *bytes, size_t *length)
{
    size_t left = *length, size = 2 * *length, room = size;
    char *text = xzalloc(size + 1), *in = bytes, *out = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");

    if (converter == (iconv_t)-1 ||
        (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && errno != EINVAL))
        die("--like: cannot read %s as UTF-16: %s", path, strerror(errno));
    iconv_close(converter);
    free(bytes);
    *length = size - room;
    return text;
}

static char *read_bytes(const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    char *bytes = xzalloc(MAX_PASTE_BYTES + 1);
    size_t length = file ? fread(bytes, 1, MAX_PASTE_BYTES, file) : 0;

    if (!file || ferror(file))
        die("--like: cannot read %s: %s", path, strerror(errno));
    if (file != stdin)
        fclose(file);
    if (length == MAX_PASTE_BYTES)
        die("--like: %s has %d MiB or more, and is no trace", path, MAX_PASTE_BYTES >> 20);
    if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff"))
        bytes = from_utf16(path, bytes, &length);
    if (strlen(bytes) != length)
        die("--like: %s has a NUL byte, so it is neither a trace nor text; save it as UTF-8", path);
    return bytes;
}

/* No replacement is longer than what it replaces. */
static const struct {
    const char *found, *meant;
} replacements[] = {
    {"\r\r\n", "\n"},
    {"\r\n", "\n"},
    {"\r", "\n"},
    /* A byte order mark, a zero-width space, curly quotes and an ellipsis. */
    {BYTE_ORDER_MARK, ""},
    {"\xe2\x80\x8b", ""},
    {"\xe2\x80\x98", "'"},
    {"\xe2\x80\x99", "'"},
    {"\xe2\x80\xa6", "..."},
    /* HTML */
    {"&nbsp;", " "},
    {"&gt;", " "},
    {"&#39;", "'"},
    {"&#x27;", "'"},
    {"<br>", " "},
    /* Markdown, and quoted mail */
    {"\\_", "_"},
    {"\\[", "["},
    {"\\]", "]"},
    {"**", ""},
    {"`", " "},
    {"|", " "},
    {">", " "},
    {"<", " "},
};

/* The length of a terminal's control sequence: CSI, which sets colours, or OSC, which sets titles.
 */
static size_t escape_bytes(const char *text)
{
    size_t length = strlen("\033[");

    if (starts_with(text, "\033["))
        length += strspn(text + length, "0123456789;?");
    else if (starts_with(text, "\033]"))
        length += strcspn(text + length, "\a\n");
    else
        return 0;
    return length + (text[length] && text[length] != '\n');
}

/* The tools print only ASCII, so any other character is some kind of space, or part of prose. */
char *text_read(const char *path)
{
    char *text = read_bytes(path), *out = text;

    for (const char *in = text; *in;) {
        size_t row = 0, escape = escape_bytes(in);

        while (row < COUNT(replacements) && !starts_with(in, replacements[row].found))
            row++;
        if (escape) {
            in += escape;
            continue;
        }

        bool is_replaced = row < COUNT(replacements);
        const char *meant = is_replaced ? replacements[row].meant : (char[]){*in, '\0'};

        in += is_replaced ? strlen(replacements[row].found) : 1;
        for (; *meant; meant++) {
            if (*meant == '\n' || (*meant > ' ' && *meant <= '~'))
                *out++ = *meant;
            else if (out > text && out[-1] != ' ' && out[-1] != '\n')
                *out++ = ' ';
        }
    }
    *out = '\0';
    return text;
}
