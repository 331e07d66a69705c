/* Delta debugging over a run's departures from the calm one, and then over their sizes. */
#include <string.h>

#include "sim/explore/explore.h"

enum { MOST_RUNS = 600, FEWEST_RUNS = 30, MOST_TRIED_ALONE = 16 };

#define PATIENCE_NS (60 * SECOND)

static struct trial best;
static const char *wanted_cause;
static uint64_t runs_left;

/* The same with room for so many departures, and none yet. */
static struct trial blank(size_t room)
{
    struct trial trial = best;

    trial.departures = xzalloc((room + 1) * sizeof(*trial.departures));
    trial.departure_count = 0;
    return trial;
}

static struct trial part(size_t from, size_t to, bool inside)
{
    struct trial trial = blank(best.departure_count);

    for (size_t i = 0; i < best.departure_count; i++)
        if ((i >= from && i < to) == inside)
            trial.departures[trial.departure_count++] = best.departures[i];
    return trial;
}

static struct trial copy(void)
{
    return part(0, 0, false);
}

typedef struct trial candidate_maker(size_t index, size_t count);

/*
 * Takes the first candidate that fails alike. Several run at once, but only those up to the winner
 * are counted, so the number of jobs changes nothing.
 */
static bool take_first(candidate_maker *make, size_t count)
{
    size_t limit = MIN(count, runs_left), winner = limit;
    struct outcome outcome;
    struct trial found = {0};

    for (size_t next = 0;;) {
        for (; next < winner && pool_has_room() && !pool_was_interrupted(); next++) {
            struct trial trial = make(next, count);

            trial.number = next;
            pool_start(&trial, false, false);
        }
        if (!pool_take(&outcome))
            break;

        bool wins = outcome.cause && strcmp(outcome.cause, wanted_cause) == 0 &&
                    outcome.trial.number < winner;

        free(wins ? found.departures : outcome.trial.departures);
        if (wins) {
            found = outcome.trial;
            winner = found.number;
        }
        outcome_free(&outcome);
    }
    runs_left -= MIN(winner + 1, limit);
    if (winner == limit)
        return false;
    free(best.departures);
    best = found;
    return true;
}

static struct trial prepared;

static struct trial the_prepared(size_t index, size_t count)
{
    struct trial trial = prepared;

    prepared.departures = NULL;
    return trial;
}

static bool take(struct trial trial)
{
    prepared = trial;

    bool taken = take_first(the_prepared, 1);

    free(prepared.departures);
    return taken;
}

static struct trial slice_alone(size_t index, size_t count)
{
    return part(index * best.departure_count / count, (index + 1) * best.departure_count / count,
                true);
}

static struct trial slice_left_out(size_t index, size_t count)
{
    return part(index * best.departure_count / count, (index + 1) * best.departure_count / count,
                false);
}

static void drop_departures(void)
{
    for (size_t slices = 2; best.departure_count > 1 && runs_left && !pool_was_interrupted();) {
        slices = MIN(slices, best.departure_count);
        if (slices <= 4 && take_first(slice_alone, slices))
            slices = 2;
        else if (slices > 2 && take_first(slice_left_out, slices))
            slices--;
        else if (slices < best.departure_count)
            slices *= 2;
        else
            break;
    }
}

static void lengthen(struct departure *departure)
{
    if (choice_kinds[departure->name.kind].is_time)
        departure->value = MAX(departure->value, pool_config()->max_delay_ns);
}

/* Many short delays often do what one long one would, or one at every occasion. */
static struct trial one_for_all(size_t index, size_t count)
{
    size_t at = index % (count / 2) * best.departure_count / (count / 2);
    struct trial trial = part(at, at + 1, true);

    if (index < count / 2)
        lengthen(trial.departures);
    else
        trial.departures->name.ordinal = 0;
    return trial;
}

/* Departures of one name but for the ordinal become one, for every occasion. */
static struct trial generalised(void)
{
    struct trial trial = blank(best.departure_count);
    struct map places = {0};

    for (size_t i = 0; i < best.departure_count; i++) {
        struct departure general = best.departures[i];

        general.name.ordinal = 0;

        struct departure *earlier = map_get(&places, choice_key(general.name));

        if (earlier) {
            *earlier = (struct departure){general.name, MAX(earlier->value, general.value)};
        } else {
            map_put(&places, choice_key(general.name), &trial.departures[trial.departure_count]);
            trial.departures[trial.departure_count++] = best.departures[i];
        }
    }
    map_clear(&places);
    return trial;
}

static void replace_departures(void)
{
    if (best.departure_count < 2 ||
        take_first(one_for_all, 2 * MIN(best.departure_count, MOST_TRIED_ALONE)))
        return;

    struct trial longer = copy(), general = generalised();

    for (size_t i = 0; i < longer.departure_count; i++)
        lengthen(&longer.departures[i]);
    if (general.departure_count < best.departure_count && take(general)) {
        free(longer.departures);
        drop_departures();
        return;
    }
    if (general.departure_count >= best.departure_count)
        free(general.departures);
    if (take(longer))
        drop_departures();
}

/* 1 us, 2 us, 5 us, 10 us and so on. */
static uint64_t round_time(unsigned step)
{
    uint64_t time_ns = (step % 3 == 2 ? 5 : 1 + step % 3) * MICROSECOND;

    for (; step >= 3; step -= 3)
        time_ns *= 10;
    return time_ns;
}

static void shorten(size_t index)
{
    unsigned low = 0, high = 0;

    while (round_time(high++) < MIN(best.departures[index].value, 3600 * SECOND))
        continue;
    while (low < high) {
        struct trial trial = copy();
        unsigned middle = (low + high) / 2;

        trial.departures[index].value = round_time(middle);
        if (take(trial))
            high = middle;
        else
            low = middle + 1;
    }
}

static bool take_departures_of(const struct trial *failing)
{
    struct outcome outcome = pool_run(failing, true, false);
    struct trace_reader *reader = outcome.result ? outcome_trace(&outcome) : NULL;
    uint64_t wall_ns = (uint64_t)json_integer_value(json_object_get(outcome.result, "wall_ns"));
    struct trial pinned = *failing;
    const struct event *event;
    struct errbuf err;

    runs_left = MAX(FEWEST_RUNS, MIN(MOST_RUNS, PATIENCE_NS / MAX(wall_ns, 1)));
    pinned.calm = true;
    while (reader && trace_read(reader, &event) == TRACE_EVENT) {
        struct departure departure = {.value = AS(choice, event)->value};

        if (event->kind == EVENT_choice && choice_name_read(event->text, &departure.name, &err) &&
            !forced_find(&pool_config()->choices, departure.name))
            APPEND(pinned.departures, pinned.departure_count, departure);
    }
    trace_reader_close(reader);
    outcome_free(&outcome);
    /* Under way or not, they give the run exactly, and a plan needs them. */
    if (reader)
        best = pinned;
    return reader;
}

struct trial shrink(const struct trial *failing, const char *cause, bool in_earnest)
{
    best = *failing;
    wanted_cause = cause;
    if (!take_departures_of(failing) || !in_earnest)
        return best;
    if (best.departure_count && !take(blank(0))) {
        struct trial general = generalised();

        /* Thousands of one kind would use up the runs. */
        if (general.departure_count * 16 < best.departure_count)
            take(general);
        else
            free(general.departures);
        drop_departures();
        replace_departures();
    }
    for (size_t i = 0; i < MIN(best.departure_count, MOST_TRIED_ALONE); i++)
        if (choice_kinds[best.departures[i].name.kind].is_time)
            shorten(i);

    struct trial plain = copy();

    plain.seed = 0;
    runs_left++;
    take(plain);
    return best;
}
