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

static json_t *field_json(const struct field_info *field, const struct event *event)
{
    uint64_t value = field_value(field, event);
    const char *name = value_name(field->type, value);

    if (field_has_type(field, "text"))
        return event->text ? json_escaped(event->text) : json_null();
    if (name)
        return json_string(name);
    /* Keys and addresses use all 64 bits, which many JSON readers would round. */
    if (is_hex(field))
        return json_sprintf("0x%" PRIx64, value);
    if (field_has_type(field, "errno") && !value)
        return json_null();
    return json_integer((json_int_t)value);
}

json_t *host_json(uint32_t host)
{
    return host ? json_sprintf("host%u", host) : json_null();
}

static json_t *number_or_null(uint32_t number)
{
    return number ? json_integer(number) : json_null();
}

json_t *event_json(struct stacks *stacks, uint64_t number, const struct event *event)
{
    const struct event_row *row = &event_rows[event->kind];
    const char *site = stack_site(stacks, event->stack);
    json_t *fields = json_object();

    for (const struct field_info *field = event_fields(event->kind); field->name; field++)
        json_object_set_new(fields, field->name, field_json(field, event));
    return json_pack("{sI sI so so so so ss so so}", "number", (json_int_t)number, "time_ns",
                     (json_int_t)event->time_ns, "host", host_json(event->host), "process",
                     number_or_null(event->process), "thread", number_or_null(event->thread),
                     "context", number_or_null(event->context), "kind", row->name, "site",
                     site ? json_escaped(site) : json_null(), "fields", fields);
}
