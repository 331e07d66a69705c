#include "sim/cli/setups.h"

#include <inttypes.h>

#include "sim/cli/like/like.h"
#include "sim/fabric/settings.h"

/* One --set, taken apart. */
struct given_setting {
    uint64_t host; /* 0: all */
    char *path;    /* [deviceN.][portN.]KEY */
    char *value;
};

enum selector { SELECT_HOST, SELECT_DEVICE, SELECT_PORT, SELECTORS };

static const char *const selector_names[SELECTORS] = {"host", "device", "port"};

/* Whether the word is such as device=2, as in a rule. If so, its number is kept. */
static bool read_selector(const char *word, size_t length, char *numbers[SELECTORS])
{
    for (size_t i = 0; i < SELECTORS; i++) {
        size_t name = strlen(selector_names[i]);

        if (!numbers[i] && length > name + 1 && strncasecmp(word, selector_names[i], name) == 0 &&
            word[name] == '=' && strspn(word + name + 1, "0123456789") == length - name - 1) {
            numbers[i] = xasprintf("%.*s", (int)(length - name - 1), word + name + 1);
            return true;
        }
    }
    return false;
}

/* Turns "mtu=4096 device=2" and "device=2 mtu=4096" into "device2.mtu=4096". */
static char *with_dotted_selectors(const char *setting)
{
    char *copy = xasprintf("%s", setting), *text = trim(copy), *numbers[SELECTORS] = {NULL};
    char *dotted = xasprintf("%s", "");

    for (char *gap;
         (gap = strchr(text, ' ')) && read_selector(text, (size_t)(gap - text), numbers);)
        text = trim(gap);
    for (char *gap;
         (gap = strrchr(text, ' ')) && read_selector(gap + 1, strlen(gap + 1), numbers);) {
        *gap = '\0';
        trim(text);
    }
    if (!numbers[SELECT_HOST] && strncasecmp(text, "host", strlen("host")) == 0 &&
        text[strcspn(text, ".=")] == '.')
        str_appendf(&dotted, "%s.", strsep(&text, "."));
    for (size_t i = 0; i < SELECTORS; i++) {
        if (numbers[i])
            str_appendf(&dotted, "%s%s.", selector_names[i], numbers[i]);
        free(numbers[i]);
    }
    str_appendf(&dotted, "%s", text);
    free(copy);
    return dotted;
}

static struct given_setting read_setting(const struct run_config *config, const char *setting)
{
    char *text = with_dotted_selectors(setting), *path = text, *value = split_at(text, "=");
    struct given_setting given = {0};
    struct errbuf err;

    if (!value)
        die("--set: '%s' is not [hostN.][deviceN.][portN.]KEY=VALUE", setting);
    if (strncasecmp(text, "host", strlen("host")) == 0 && strchr(text, '.') &&
        !parse_host(strsep(&path, "."), &given.host, &err))
        die("--set: '%s' is not a host; write hostN.KEY=VALUE", text);
    if (given.host > config->host_count)
        die("the setting '%s' is for host%" PRIu64 ", but the last host is host%u", setting,
            given.host, config->host_count);
    given.path = xasprintf("%s", trim(path));
    given.value = xasprintf("%s", trim(value));
    free(text);
    return given;
}

/* A profile replaces all settings, so those that name one go first. */
static void apply_settings(const struct options *options, bool profiles)
{
    const struct run_config *config = &options->config;
    struct errbuf err;

    for (size_t i = 0; i < options->setting_count; i++) {
        struct given_setting given = read_setting(config, options->settings[i]);
        bool is_due = (strcasecmp(given.path, "profile") == 0) == profiles;

        for (uint64_t host = given.host ?: 1; is_due && host <= (given.host ?: config->host_count);
             host++)
            if (!setup_apply(&config->setups[host - 1], given.path, given.value, &err))
                die("--set: %s", err.text);
        free(given.path);
        free(given.value);
    }
}

static bool has_port_for(const struct host_setup *setup, const struct rule *rule)
{
    struct host_setup narrow;
    struct errbuf err;

    for (unsigned device = 1; device <= setup->devices; device++)
        if ((!rule->device || rule->device == device) &&
            setup_narrow(setup, device, 0, &narrow, &err) && rule->port <= narrow.ports)
            return true;
    return false;
}

static void check_rule(const struct run_config *config, const struct rule *rule)
{
    for (uint64_t host = rule->host ?: 1; host <= (rule->host ?: config->host_count); host++)
        if (has_port_for(&config->setups[host - 1], rule))
            return;
    die("the rule '%s' is for a device or port that %s; see --set devices= and ports=", rule->text,
        rule->host ? "its host does not have" : "no host has");
}

void setups_build(struct options *options)
{
    struct run_config *config = &options->config;
    struct errbuf err;

    like_expand(options);
    config->setups = xzalloc(config->host_count * sizeof(*config->setups));
    for (uint32_t i = 0; i < config->host_count; i++)
        setup_from_profile(&config->setups[i], options->profile ?: "roce", &err);
    apply_settings(options, true);
    apply_settings(options, false);
    if (!setups_check(config->setups, config->host_count, &err))
        die("--set: %s", err.text);
    for (const struct rule *rule = config->rules; rule < config->rules + config->rule_count; rule++)
        if (rule->device || rule->port)
            check_rule(config, rule);
}
