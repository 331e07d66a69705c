/*
 * Shows text that may come from anyone, such as a trace's, so that it stays text: a terminal does
 * not obey it, and a shell reads it back as the same word. For the command only.
 */
#ifndef TRACES_BASE_QUOTE_H
#define TRACES_BASE_QUOTE_H

#include <stddef.h>

/*
 * The bytes of the character at `text`, if it is UTF-8 that a terminal shows as itself. 0 for a
 * control character, for one that is invisible or reorders its line, and for any other bytes.
 */
size_t printable_bytes(const char *text);

enum quoting {
    QUOTE_FOR_TERMINAL, /* what is not printable is written as $'\ooo', which dash cannot read */
    QUOTE_FOR_SCRIPT,   /* every byte is written as it is, which any shell can read */
};

/* A new string that a shell reads as exactly this one word. It is quoted only if it has to be. */
char *shell_word(const char *word, enum quoting quoting);

/* The same for a terminal, and for a list that ends in NULL. The words are joined by spaces. */
char *shell_command(char *const *words);

/* The word as $'...', with \ooo for all but printable ASCII, and for quotes, \ and #. */
char *escaped_word(const char *word);

#endif
