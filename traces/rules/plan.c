#include "traces/rules/plan.h"

#include <errno.h>
#include <string.h>

#define ESCAPE '\033'
#define NO_BREAK_SPACE "\xc2\xa0"

enum { LINE_BYTES = 4096 }; /* room for a path; on the stack, since the preload reads plans too */

/* Returns the length, or -1 at the end. The line may hold NUL bytes, or be cut at the limit. */
static int next_line(FILE *file, char line[LINE_BYTES])
{
    int length = 0, c = EOF;

    while (length < LINE_BYTES - 1 && (c = getc(file)) != EOF && c != '\n' && c != '\r')
        line[length++] = (char)c;
    line[length] = '\0';
    if (c == '\r' && (c = getc(file)) != '\n' && c != EOF)
        ungetc(c, file);
    return c == EOF && !length ? -1 : length;
}

static char *strip_line(char *line)
{
    /* Editors and web pages turn spaces into no-break spaces. */
    for (char *space; (space = strstr(line, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    for (char *c = line; *c; c++) {
        if (*c == '#' && (c == line || c[-1] == ' ' || c[-1] == '\t')) {
            *c = '\0';
            break;
        }
    }

    return trim(line);
}

struct plan_reader {
    plan_option_fn *take;
    void *self;
};

/* Replaces each \ooo, \n, \t, \\ and \' by its byte, as a shell does within $'...'. */
static bool unescape(char *text, struct errbuf *err)
{
    static const char letters[] = "nt\\'", bytes[] = "\n\t\\'";
    char *to = text;

    for (const char *from = text; *from; to++) {
        const char *letter = from[1] ? strchr(letters, from[1]) : NULL;

        if (*from != '\\') {
            *to = *from++;
        } else if (letter) {
            *to = bytes[letter - letters];
            from += 2;
        } else if (strspn(from + 1, "01234567") >= 3 && from[1] <= '3' &&
                   !starts_with(from + 1, "000")) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += strlen("\\ooo");
        } else {
            return set_error(err, "'%.4s' is no escape; write a byte as \\001 to \\377", from);
        }
    }
    *to = '\0';
    return true;
}

static bool take_line(void *data, char *name, struct errbuf *err)
{
    const struct plan_reader *reader = data;
    char *value = name + strcspn(name, " \t=");

    if (*value)
        *value++ = '\0';
    value = trim(value);

    /* A line copied from a command keeps its quotes. */
    size_t length = strlen(value);

    if (length >= strlen("$''") && starts_with(value, "$'") && value[length - 1] == '\'') {
        value[length - 1] = '\0';
        value += strlen("$'");
        if (!unescape(value, err))
            return false;
    } else if (length >= 2 && strchr("'\"", value[0]) && value[length - 1] == value[0]) {
        value[length - 1] = '\0';
        value++;
    }
    return reader->take(reader->self, name, *value ? value : NULL, err);
}

bool plan_read(const char *path, plan_option_fn *take, void *self, struct errbuf *err)
{
    return lines_read(path, "plan", take_line, &(struct plan_reader){take, self}, err);
}

bool lines_read(const char *path, const char *what, line_fn *take, void *self, struct errbuf *err)
{
    FILE *file = fopen(path, "re");
    char line[LINE_BYTES] = "", *text;
    bool ok = true;

    if (!file)
        return set_error(err, "cannot read the %s %s: %s", what, path, strerror(errno));
    for (int number = 1, length; ok && (length = next_line(file, line)) >= 0; number++) {
        bool has_bom = number == 1 && starts_with(line, BYTE_ORDER_MARK);

        if ((size_t)length != strlen(line))
            ok = set_error(
                err, "this has a NUL byte, so it is not UTF-8 text; save the %s as UTF-8", what);
        else if (strchr(line, ESCAPE))
            ok = set_error(err, "this has a terminal's colour codes; remove them");
        else if (length == LINE_BYTES - 1)
            ok = set_error(err, "a line may have at most %d bytes", LINE_BYTES - 2);
        else if (*(text = strip_line(line + (has_bom ? strlen(BYTE_ORDER_MARK) : 0))))
            ok = take(self, text, err);
        if (!ok)
            prefix_error(err, "%s:%d", path, number);
    }
    if (ok && ferror(file))
        ok = set_error(err, "cannot read the %s %s: %s", what, path, strerror(errno));
    fclose(file);
    return ok;
}
