/*
 * Before Linux 7.1, rxe sends and receives only in the first network namespace. With every host
 * there, rules send what goes from one's address to another's out of its tap, where it would
 * otherwise loop back.
 */
#include "sim/lab/network.h"

enum { FIRST_TABLE = 19800 };

static void list_rules(const struct network *network, FILE *batch, const char *verb)
{
    for (uint32_t n = 1; n <= network->run->config->host_count; n++)
        fprintf(batch,
                "rule %1$s pref 10 iif rdmasim%2$u table local\n"
                "rule %1$s pref 20 from " PREFIX "%2$u to " PREFIX "%2$u table local\n"
                "rule %1$s pref 30 from " PREFIX "%2$u iif lo table %3$u\n",
                verb, n, FIRST_TABLE + n);
}

/* The routes go with their taps. */
void routing_close(const struct network *network)
{
    FILE *batch = open_batch(TOOLS "ip -force -batch - 2>/dev/null");

    fputs("rule add pref 0 table local\nrule del pref 100 table local\n", batch);
    list_rules(network, batch, "del");
    pclose(batch);
}

void routing_open(struct network *network)
{
    routing_close(network); /* after a run that was killed outright */
    plug_hosts(network, 1, network->run->config->host_count);

    FILE *batch = open_batch(TOOLS "ip -batch -");

    for (uint32_t n = 1; n <= network->run->config->host_count; n++)
        fprintf(batch, "route add " PREFIX "0/16 dev rdmasim%u table %u\n", n, FIRST_TABLE + n);
    list_rules(network, batch, "add");
    fputs("rule add pref 100 table local\nrule del pref 0\n", batch);
    if (pclose(batch))
        die("cannot set up the lab's routes");
}
