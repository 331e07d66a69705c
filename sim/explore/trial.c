#include "sim/explore/trial.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *const fault_class_names[] = {[FAULT_CLASS_RECOVERABLE] = "recoverable",
                                         [FAULT_CLASS_FATAL] = "fatal",
                                         [FAULT_CLASS_CALLS] = "calls",
                                         [FAULT_CLASS_TRANSIENT] = "transient",
                                         [FAULT_CLASSES] = "all"};

void trial_add_rule(struct trial *trial, const char *format, ...)
{
    char text[RULE_TEXT_BYTES];
    struct errbuf err;
    va_list arguments;

    assert(trial->rule_count < MAX_TRIAL_RULES);
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (!rule_parse(text, &trial->rules[trial->rule_count++], &err))
        die("cannot inject '%s': %s", text, err.text);
}

void trial_add_choices(struct trial *trial, const struct forced_choices *choices)
{
    for (size_t i = 0; i < choices->count; i++)
        APPEND(trial->choices, trial->choice_count,
               (struct trial_choice){choices->rows[i].name, choices->rows[i].value});
}

struct trial trial_copy(const struct trial *trial)
{
    struct trial copy = *trial;

    copy.choices = NULL;
    copy.choice_count = 0;
    for (size_t i = 0; i < trial->choice_count; i++)
        APPEND(copy.choices, copy.choice_count, trial->choices[i]);
    return copy;
}

void trial_free(struct trial *trial)
{
    free(trial->choices);
    trial->choices = NULL;
    trial->choice_count = 0;
}

static char *time_text(uint64_t time, const char *separator)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;

    for (; unit + 1 < COUNT(units) && time % 1000 == 0; unit++)
        time /= 1000;
    return xasprintf("%" PRIu64 "%s%s", time, separator, units[unit]);
}

char *choice_value_text(enum choice kind, uint64_t value, const char *separator)
{
    return choice_kinds[kind].is_time ? time_text(value, separator) : xasprintf("%" PRIu64, value);
}

/* Appends the trial's plan lines to an array. */
static void append_plan_lines(const struct trial *trial, char ***lines, size_t *count)
{
    if (trial->seed)
        APPEND(*lines, *count, xasprintf("seed %" PRIu64, trial->seed));
    /* Every release can read this name of --default-schedule. */
    if (trial->seed && trial->default_schedule)
        APPEND(*lines, *count, xasprintf("calm on"));
    for (size_t i = 0; i < trial->rule_count; i++)
        APPEND(*lines, *count, xasprintf("fault %s", trial->rules[i].text));
    if (trial->max_delay_ns) {
        char *time = time_text(trial->max_delay_ns, "");

        APPEND(*lines, *count, xasprintf("max-delay %s", time));
        free(time);
    }
    for (size_t i = 0; i < trial->choice_count; i++) {
        const struct trial_choice *choice = &trial->choices[i];
        char name[CHOICE_TEXT_BYTES];
        char *value = choice_value_text(choice->name.kind, choice->value, "");

        choice_name_write(choice->name, name);
        APPEND(*lines, *count, xasprintf("choice %s=%s", name, value));
        free(value);
    }
}

void trial_apply(const struct trial *trial, struct run_config *config)
{
    if (config->rule_count + trial->rule_count > MAX_RULES)
        die("--fault: a run may have at most %d rules", MAX_RULES);
    if (trial->seed) {
        config->seed = trial->seed;
        config->default_schedule |= trial->default_schedule;
    }
    config->guide = trial->guide;
    config->device_steps = trial->device_steps;
    config->race_budget = trial->race_budget;
    config->accesses_from_ns = trial->accesses_from_ns;
    config->accesses_until_ns = trial->accesses_until_ns;
    config->names_sites = trial->names_sites;
    config->strategy = trial->strategy;
    config->recoverable = trial->fault_class == FAULT_CLASS_RECOVERABLE;
    if (trial->max_delay_ns)
        config->max_delay_ns = trial->max_delay_ns;
    for (size_t i = 0; i < trial->rule_count; i++)
        APPEND(config->rules, config->rule_count, trial->rules[i]);
    for (size_t i = 0; i < trial->choice_count; i++)
        forced_add(&config->choices, trial->choices[i].name, trial->choices[i].value);
    append_plan_lines(trial, &config->plan, &config->plan_lines);
}
