#include "shim/sim/runtimes/callers.h"

enum { NOTE_BYTES = 100 }; /* of the text are kept for a note */

static uint32_t code_point(struct runtime_text text, size_t index)
{
    if (text.width == sizeof(uint32_t))
        return LOAD(uint32_t, text.start + index * text.width);
    if (text.width == sizeof(uint16_t))
        return LOAD(uint16_t, text.start + index * text.width);
    return LOAD(uint8_t, text.start + index);
}

bool text_has_at(struct runtime_text text, size_t index, const char *ascii)
{
    for (; *ascii; ascii++, index++)
        if (index >= text.length || code_point(text, index) != (uint8_t)*ascii)
            return false;
    return true;
}

bool text_contains(struct runtime_text text, const char *ascii)
{
    for (size_t i = 0; i < text.length; i++)
        if (text_has_at(text, i, ascii))
            return true;
    return false;
}

struct runtime_text text_after_last_slash(struct runtime_text text)
{
    size_t first = text.length;

    while (first && code_point(text, first - 1) != '/')
        first--;
    return (struct runtime_text){text.start + first * (text.width ?: 1), text.length - first,
                                 text.width};
}

static void put_byte(struct callers *callers, uint32_t byte)
{
    callers->full |= callers->length >= EVENT_MAX_TEXT - NOTE_BYTES;
    if (!callers->full)
        callers->text[callers->length++] = (char)byte;
}

/* In UTF-8, each byte after the first holds 6 bits, and the first says how many follow. */
static void put_encoded(struct callers *callers, uint32_t point)
{
    static const uint8_t first_marks[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    put_byte(callers, first_marks[following] | point >> 6 * following);
    while (following--)
        put_byte(callers, 0x80 | (point >> 6 * following & 0x3f));
}

static void put_text(struct callers *callers, struct runtime_text text)
{
    for (size_t i = 0; i < text.length && !callers->full; i++) {
        uint32_t point = code_point(text, i);

        if (point < ' ')
            put_byte(callers, '?'); /* a newline would end the frame */
        else if (text.width)
            put_encoded(callers, point);
        else
            put_byte(callers, point);
    }
}

static void put_number(struct callers *callers, unsigned number)
{
    unsigned unit = 1;

    while (number / unit >= 10)
        unit *= 10;
    for (; unit; unit /= 10)
        put_byte(callers, '0' + number / unit % 10);
}

/* The text stays a string of whole lines, also if a load fails in the middle of one. */
void callers_add(struct callers *callers, const struct runtime_frame *frame)
{
    struct callers longer = *callers;

    if (frame->in_library) {
        callers->outermost = *frame;
        return;
    }
    if (longer.length)
        put_byte(&longer, '\n');
    put_text(&longer, frame->scope);
    if (frame->scope.length)
        put_byte(&longer, '.');
    put_text(&longer, frame->function);
    if (frame->file.length) {
        put_byte(&longer, ' ');
        put_text(&longer, text_after_last_slash(frame->file));
    }
    if (frame->file.length && frame->line > 0) {
        put_byte(&longer, ':');
        put_number(&longer, (unsigned)frame->line);
    }
    callers->full = longer.full;
    if (!longer.full)
        callers->length = longer.length;
}

void callers_note(struct callers *callers, const char *note)
{
    if (callers->length)
        callers->text[callers->length++] = '\n';
    while (*note && callers->length < EVENT_MAX_TEXT)
        callers->text[callers->length++] = *note++;
}
