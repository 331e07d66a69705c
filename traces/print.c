#include "traces/print.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "traces/fields.h"
#include "traces/names.h"
#include "traces/symbols.h"

static bool is_hex(const struct field_info *field)
{
    return field_has_type(field, "raw") || field_has_type(field, "hex") ||
           field_has_type(field, "opthex");
}

void print_escaped(FILE *out, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~')
            fprintf(out, "\\x%02x", *c);
        else
            fputc(*c, out);
    }
}

json_t *json_escaped(const char *text)
{
    json_t *string = json_string(text);
    char *escaped = NULL;
    size_t length;
    FILE *out;

    if (string || !(out = open_memstream(&escaped, &length)))
        return string;
    print_escaped(out, text);
    fclose(out);
    string = json_string(escaped);
    free(escaped);
    return string;
}

json_t *json_exact(const char *text)
{
    json_t *json = json_string(text);

    if (!json && (json = json_array()))
        for (const unsigned char *c = (const unsigned char *)text; *c; c++)
            json_array_append_new(json, json_integer(*c));
    return json;
}

char *json_bytes(const json_t *json)
{
    if (json_is_string(json))
        return strdup(json_string_value(json));

    char *text = json_is_array(json) ? calloc(json_array_size(json) + 1, 1) : NULL;

    for (size_t i = 0; text && i < json_array_size(json); i++)
        text[i] = (char)json_integer_value(json_array_get(json, i));
    return text;
}

static void print_field(FILE *out, const struct field_info *field, const struct event *event)
{
    uint64_t value = field_value(field, event);
    const char *name = value_name(field->type, value);

    if (field_has_type(field, "text")) {
        if (!event->text)
            return;

        const char *quote = strchr(event->text, ' ') ? "\"" : "";

        fprintf(out, " %s=%s", field->name, quote);
        print_escaped(out, event->text);
        fputs(quote, out);
    } else if (name) {
        fprintf(out, " %s=%s", field->name, name);
    } else if (field_has_type(field, "raw") || (!value && starts_with(field->type, "opt"))) {
        return;
    } else if (is_hex(field)) {
        fprintf(out, " %s=0x%" PRIx64, field->name, value);
    } else if (field_has_type(field, "signed") || field_has_type(field, "optsigned")) {
        fprintf(out, " %s=%" PRId64, field->name, (int64_t)value);
    } else if (value || !field_has_type(field, "errno")) {
        fprintf(out, " %s=%" PRIu64, field->name, value);
    }
}

void fields_print(FILE *out, const struct event *event)
{
    fputs(event_rows[event->kind].name, out);
    for (const struct field_info *field = event_fields(event->kind); field->name; field++)
        if (!field_is_bookkeeping(field))
            print_field(out, field, event);
}

void event_print(FILE *out, struct stacks *stacks, uint64_t number, const struct event *event)
{
    const char *site = stack_site(stacks, event->stack);
    char who[32] = "-";

    if (event->thread)
        snprintf(who, sizeof(who), "host%u/t%u", event->host, event->thread);
    else if (event->host)
        snprintf(who, sizeof(who), "host%u", event->host);
    fprintf(out, "%6" PRIu64 " %3" PRIu64 ".%09" PRIu64 " %-9s ", number, event->time_ns / SECOND,
            event->time_ns % SECOND, who);
    fields_print(out, event);
    if (site) {
        fputs(" at ", out);
        print_escaped(out, site);
    }
    fputs(event->kind == EVENT_fault ? " INJECTED\n" : "\n", out);
}

void print_json_string(FILE *out, const char *text)
{
    const char *end = text;

    while (end && *end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (end && !*end) {
        putc_unlocked('"', out);
        fputs_unlocked(text, out);
        putc_unlocked('"', out);
        return;
    }

    json_t *json = text ? json_escaped(text) : json_null();

    json_dumpf(json, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(json);
}

static void print_json_value(FILE *out, const struct field_info *field, const struct event *event)
{
    uint64_t value = field_value(field, event);
    bool hex = *field->type && is_hex(field);
    const char *name = *field->type && !hex ? value_name(field->type, value) : NULL;

    /* Keys and addresses use all 64 bits, which many readers would round. Most fields are 0. */
    if (hex && value)
        fprintf(out, "\"0x%" PRIx64 "\"", value);
    else if (hex)
        fputs_unlocked("\"0x0\"", out);
    else if (name || field_has_type(field, "text"))
        print_json_string(out, name ?: event->text);
    else if (value)
        fprintf(out, "%" PRId64, (int64_t)value);
    else
        fputs_unlocked(field_has_type(field, "errno") ? "null" : "0", out);
}

bool fields_print_json(FILE *out, const struct event *event, bool compact)
{
    const struct field_info *first = event_fields(event->kind);

    for (const struct field_info *field = first; field->name; field++) {
        if (field != first)
            fputs_unlocked(compact ? "," : ", ", out);
        putc_unlocked('"', out);
        fputs_unlocked(field->name, out);
        fputs_unlocked(compact ? "\":" : "\": ", out);
        print_json_value(out, field, event);
    }
    return first->name;
}

json_t *host_json(uint32_t host)
{
    return host ? json_sprintf("host%u", host) : json_null();
}

static void print_number_or_null(FILE *out, const char *name, uint32_t number)
{
    if (number)
        fprintf(out, ", \"%s\": %u", name, number);
    else
        fprintf(out, ", \"%s\": null", name);
}

void event_print_json(FILE *out, struct stacks *stacks, uint64_t number, const struct event *event)
{
    fprintf(out, "{\"number\": %" PRIu64 ", \"time_ns\": %" PRId64, number,
            (int64_t)event->time_ns);
    if (event->host)
        fprintf(out, ", \"host\": \"host%u\"", event->host);
    else
        fputs(", \"host\": null", out);
    print_number_or_null(out, "process", event->process);
    print_number_or_null(out, "thread", event->thread);
    print_number_or_null(out, "context", event->context);
    fprintf(out, ", \"kind\": \"%s\", \"site\": ", event_rows[event->kind].name);
    print_json_string(out, stack_site(stacks, event->stack));
    fputs(", \"fields\": {", out);
    fields_print_json(out, event, false);
    fputs("}}\n", out);
}
