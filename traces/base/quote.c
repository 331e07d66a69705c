#include "traces/base/quote.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>

#include "traces/base/base.h"

/* No shell gives these a meaning, anywhere in an argument. */
#define PLAIN_PUNCTUATION "_-+./:,@%"

/* Controls, and Unicode's spaces, separators, direction marks and characters of no width. */
static bool is_hidden(wchar_t c)
{
    static const wchar_t ranges[][2] = {{0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},
                                        {0x61c, 0x61c},   {0x2000, 0x200f}, {0x2028, 0x202f},
                                        {0x205f, 0x206f}, {0xfeff, 0xfeff}, {0xe0000, WCHAR_MAX}};

    for (size_t i = 0; i < COUNT(ranges); i++)
        if (c >= ranges[i][0] && c <= ranges[i][1])
            return true;
    return false;
}

size_t printable_bytes(const char *text)
{
    static locale_t utf8;
    wchar_t c = 0;

    if (isascii(*text))
        return !is_hidden(*text);
    if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return 0;

    locale_t before = uselocale(utf8);
    size_t bytes = mbrtowc(&c, text, strnlen(text, MB_LEN_MAX), &(mbstate_t){0});

    uselocale(before);
    return bytes <= MB_LEN_MAX && !is_hidden(c) ? bytes : 0;
}

static bool is_printable(const char *text)
{
    for (size_t bytes; (bytes = printable_bytes(text));)
        text += bytes;
    return !*text;
}

/* zsh expands a word that begins with =. */
static bool is_plain(const char *word)
{
    for (const char *c = word; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(PLAIN_PUNCTUATION, *c) &&
            (*c != '=' || c == word))
            return false;
    return *word;
}

char *escaped_word(const char *word)
{
    char *text = xzalloc(strlen(word) * strlen("\\ooo") + sizeof("$''")), *end = stpcpy(text, "$'");

    for (const unsigned char *c = (const unsigned char *)word; *c; c++) {
        if (*c < ' ' || *c > '~' || strchr("'\"\\#", *c))
            end += sprintf(end, "\\%03o", *c);
        else
            *end++ = (char)*c;
    }
    *end = '\'';
    return text;
}

static char *single_quoted(const char *word)
{
    char *text = xzalloc(strlen(word) * strlen("'\\''") + sizeof("''")), *end = stpcpy(text, "'");

    for (; *word; word++)
        end = stpcpy(end, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    *end = '\'';
    return text;
}

char *shell_word(const char *word, enum quoting quoting)
{
    if (is_plain(word))
        return xasprintf("%s", word);
    return quoting == QUOTE_FOR_SCRIPT || is_printable(word) ? single_quoted(word)
                                                             : escaped_word(word);
}

char *shell_command(char *const *words)
{
    char *line = xasprintf("%s", "");

    for (char *const *word = words; *word; word++) {
        /* As the first word, NAME=VALUE would set a variable. */
        bool is_assignment = word == words && is_plain(*word) && strchr(*word, '=');
        char *quoted = is_assignment ? single_quoted(*word) : shell_word(*word, QUOTE_FOR_TERMINAL);

        str_appendf(&line, "%s%s", word == words ? "" : " ", quoted);
        free(quoted);
    }
    return line;
}
