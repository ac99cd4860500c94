/* The module trialbox.formats.statistics: the numbers from which formats/lib/ makes a summary.
 * Lua counts arms and metrics from 1. A number that is not known reaches it as nil. */
#include "results/output/internal.h"
#include "results/report/metrics.h"

#define TASKS_LISTED 100

const Dataset *loaded_dataset(lua_State *lua) {
    Output *output = output_of(lua);
    output_check(lua, dataset_load(output->dataset, &output->error));
    return output->dataset;
}

size_t check_index(lua_State *lua, int argument, size_t count) {
    size_t index = (size_t)luaL_checkinteger(lua, argument) - 1;
    luaL_argcheck(lua, index < count, argument, "out of range");
    return index;
}

static void add_estimate(cJSON *object, const char *key, Estimate estimate) {
    double ends[] = {estimate.interval.low, estimate.interval.high};
    json_set_number(object, key, estimate.mean);
    json_set_number(object, "stderr", estimate.standard_error);
    if (isfinite(ends[0]) && isfinite(ends[1]))
        json_set(object, "interval", cJSON_CreateDoubleArray(ends, 2));
}

static cJSON *describe_arm(const DatasetArm *arm) {
    static const char *const keys[STATUS_COUNT] = {"passed", "failed", "ungraded", "errors"};
    cJSON *json = cJSON_CreateObject();
    for (SelectionKey key = BY_AGENT; key <= BY_TREATMENT; key++)
        json_set_text(json, SELECTION_KEYS[key],
                      json_text(arm->plan, SELECTION_KEYS[key], nullptr));
    json_set_number(json, "run", (double)arm->run);
    json_set_number(json, "trials", (double)arm->count);
    for (Status status = 0; status < STATUS_COUNT; status++)
        json_set_number(json, keys[status], (double)arm->by_status[status]);
    json_set_number(json, "friction", (double)arm->with_friction);
    json_set_number(json, "suspects", (double)arm->suspects);
    return json;
}

/* The tasks whose solution fails, or else those that pass with no change. */
static cJSON *describe_doubtful_tasks(const Dataset *dataset, bool solution_fails) {
    cJSON *json = cJSON_CreateObject(), *ids = cJSON_CreateArray();
    size_t count = 0;
    for (size_t i = 0; i < dataset->task_count; i++)
        if ((solution_fails ? dataset->tasks[i].solution_fails
                            : dataset->tasks[i].passes_unchanged) &&
            count++ < TASKS_LISTED)
            cJSON_AddItemToArray(ids, cJSON_CreateString(map_key(&dataset->task_ids, i)));
    json_set_number(json, "count", (double)count);
    json_set(json, "tasks", ids);
    return json;
}

static int get_dataset(lua_State *lua) {
    const Dataset *dataset = loaded_dataset(lua);
    cJSON *json = cJSON_CreateObject(), *arms = json_set(json, "arms", cJSON_CreateArray());
    cJSON *judged = json_set(json, "scores", cJSON_CreateObject());
    int tasks_by_runs[4] = {};
    for (size_t i = 0; i < dataset->arm_count; i++)
        cJSON_AddItemToArray(arms, describe_arm(&dataset->arms[i]));
    for (size_t i = METRIC_NAMED; i < dataset->metric_count; i++)
        json_set(judged, dataset->metrics[i].name, cJSON_CreateBool(dataset->metrics[i].judged));
    for (size_t i = 0; i < dataset->task_count; i++)
        tasks_by_runs[dataset->tasks[i].runs]++;
    json_set(json, "unshared_tasks", cJSON_CreateIntArray(tasks_by_runs + 1, 2));
    json_set(json, "passes_unchanged", describe_doubtful_tasks(dataset, false));
    json_set(json, "solution_fails", describe_doubtful_tasks(dataset, true));
    json_set_text(json, "cluster", dataset->cluster_key);
    json_set_number(json, "tasks", (double)dataset->task_count);
    json_set(json, "scores_differ", cJSON_CreateBool(dataset->scores_differ));
    json_set(json, "judged", cJSON_CreateBool(dataset->metrics[METRIC_SCORE].judged));
    json_set(json, "too_many_scores", cJSON_CreateBool(dataset->too_many_scores));
    return output_return_json(lua, json);
}

static int get_estimate(lua_State *lua) {
    const Dataset *dataset = loaded_dataset(lua);
    size_t metric = check_index(lua, 1, dataset->metric_count);
    size_t arm = check_index(lua, 2, dataset->arm_count), trials = 0;
    for (size_t i = 0; i < dataset->arms[arm].count; i++)
        trials += !isnan(dataset->metrics[metric].values[dataset->arms[arm].trials[i]]);
    cJSON *json = cJSON_CreateObject();
    add_estimate(json, "mean", metric_estimate(dataset, metric, arm));
    json_set_number(json, "trials", (double)trials);
    return output_return_json(lua, json);
}

/* What Lua asks about one contrast: see trialbox.ContrastQuestion in statistics_types.lua. */
typedef struct {
    const Pair *pairs;
    size_t count;
    double looks, selection;
} Question;

static double number_in(lua_State *lua, const char *key) {
    lua_getfield(lua, -1, key);
    double number = luaL_optnumber(lua, -1, 1);
    lua_pop(lua, 1);
    return number;
}

static size_t arm_in(lua_State *lua, const char *key, size_t arms) {
    lua_getfield(lua, -1, key);
    size_t arm = check_index(lua, lua_gettop(lua), arms);
    lua_pop(lua, 1);
    return arm;
}

/* Replaces the question on top of the stack with the userdata that holds its pairs. */
static Question read_question(lua_State *lua, size_t arms) {
    Question question = {.looks = number_in(lua, "looks"),
                         .selection = number_in(lua, "selection")};
    lua_getfield(lua, -1, "pairs");
    question.count = lua_rawlen(lua, -1);
    Pair *pairs = lua_newuserdatauv(lua, question.count * sizeof(Pair), 0);
    lua_replace(lua, -3);
    for (size_t i = 0; i < question.count; i++, lua_pop(lua, 2)) {
        lua_geti(lua, -1, (lua_Integer)i + 1);
        pairs[i] = (Pair){arm_in(lua, "before", arms), arm_in(lua, "after", arms), false};
        lua_getfield(lua, -1, "against");
        pairs[i].against = lua_toboolean(lua, -1);
    }
    lua_pop(lua, 1);
    question.pairs = pairs;
    return question;
}

static cJSON *describe_contrast(const Contrast *contrast, double factor, double p_holm) {
    const Difference *difference = &contrast->difference;
    Range interval = contrast->tasks ? difference_interval(difference, factor, p_holm) : UNBOUNDED;
    cJSON *json = cJSON_CreateObject();
    json_set_number(json, "tasks", (double)contrast->tasks);
    json_set_number(json, "units", (double)contrast->units);
    json_set_number(json, "wins", (double)contrast->wins);
    json_set_number(json, "losses", (double)contrast->losses);
    add_estimate(json, "difference",
                 (Estimate){difference->mean, difference->standard_error, interval});
    json_set_number(json, "confidence", contrast->tasks ? 1 - ALPHA / factor : NAN);
    json_set_number(json, "p_value", difference->p.value);
    json_set_text(json, "p_method", difference->p.method);
    json_set_number(json, "p_holm", p_holm);
    return json;
}

static double own_factor(const Question *question) {
    return correct_looks(question->looks) * question->selection;
}

/* More tasks come by extending the run, so `needed` allows for one more look. */
static cJSON *answer_family(const Dataset *dataset, size_t metric, const Question *questions,
                            size_t count) {
    AUTO_FREE Contrast *contrasts = allocate(count + 1, sizeof(Contrast));
    AUTO_FREE double *p_values = allocate(count + 1, sizeof(double));
    AUTO_FREE double *factors = allocate(count + 1, sizeof(double));
    cJSON *list = cJSON_CreateArray();
    double tests = 0;
    for (size_t i = 0; i < count; i++) {
        contrasts[i] = metric_contrast(dataset, metric, questions[i].pairs, questions[i].count);
        p_values[i] = contrasts[i].difference.p.value * own_factor(&questions[i]);
        tests += !isnan(p_values[i]);
    }
    correct_holm(p_values, factors, count);
    for (size_t i = 0; i < count; i++) {
        cJSON *json =
            describe_contrast(&contrasts[i], factors[i] * own_factor(&questions[i]), p_values[i]);
        double next_factor = fmax(tests, 1) * correct_looks(questions[i].looks + 1);
        json_set_number(json, "tests", tests);
        json_set_number(json, "holm_factor", factors[i]);
        json_set_number(json, "needed", contrast_units_needed(dataset, &contrasts[i], next_factor));
        cJSON_AddItemToArray(list, json);
        difference_free(&contrasts[i].difference);
    }
    return list;
}

/* The arguments are a metric, and the list of questions that share one correction by Holm. */
static int compare_arms(lua_State *lua) {
    const Dataset *dataset = loaded_dataset(lua);
    size_t metric = check_index(lua, 1, dataset->metric_count), count = lua_rawlen(lua, 2);
    luaL_checktype(lua, 2, LUA_TTABLE);
    lua_settop(lua, 2);
    lua_newtable(lua); /* keeps the pairs from being collected */
    Question *questions = lua_newuserdatauv(lua, count * sizeof(Question), 0);
    for (size_t i = 0; i < count; i++) {
        lua_geti(lua, 2, (lua_Integer)i + 1);
        luaL_argcheck(lua, lua_istable(lua, -1), 2, "not a list of tables");
        questions[i] = read_question(lua, dataset->arm_count);
        lua_seti(lua, 3, (lua_Integer)i + 1);
    }
    return output_return_json(lua, answer_family(dataset, metric, questions, count));
}

/* A count of trials and the total that it is a part of, from two arguments. */
static Unit check_proportion(lua_State *lua, int argument) {
    size_t total = check_index(lua, argument + 1, RESULTS_TRIALS_MAX) + 1;
    size_t part = (size_t)luaL_checkinteger(lua, argument);
    luaL_argcheck(lua, part <= total, argument, "out of range");
    return (Unit){(double)part, (double)total};
}

static int get_interval(lua_State *lua) {
    Unit passes = check_proportion(lua, 1);
    AUTO_SAMPLE trials = {};
    for (size_t i = 0; i < (size_t)passes.size; i++)
        *APPEND(trials.units, trials.count) = (Unit){(double)i < passes.sum, 1};
    Range interval = estimate_mean(&trials, (Range){0, 1}).interval;
    lua_pushnumber(lua, interval.low);
    lua_pushnumber(lua, interval.high);
    return 2;
}

static int compare_proportions(lua_State *lua) {
    Unit a = check_proportion(lua, 1), b = check_proportion(lua, 3);
    lua_pushnumber(lua,
                   test_proportions((size_t)a.sum, (size_t)a.size, (size_t)b.sum, (size_t)b.size));
    return 1;
}

static int get_friction(lua_State *lua) {
    static const char *const lists[] = {"groups", "trials", "steps"};
    const Dataset *dataset = loaded_dataset(lua);
    lua_newtable(lua);
    output_return_json(lua, json_new_strings(&dataset->friction_texts));
    lua_setfield(lua, -2, "texts");
    for (size_t list = 0; list < LENGTH(lists); list++) {
        lua_newtable(lua);
        for (size_t i = 0; i < dataset->friction_event_count; i++) {
            const FrictionEvent *event = &dataset->friction_events[i];
            size_t values[] = {event->group + 1, event->trial + 1, event->step};
            lua_pushinteger(lua, (lua_Integer)values[list]);
            lua_rawseti(lua, -2, (lua_Integer)i + 1);
        }
        lua_setfield(lua, -2, lists[list]);
    }
    return 1;
}

static int get_task(lua_State *lua) {
    const Dataset *dataset = loaded_dataset(lua);
    const char *id = map_key(&dataset->task_ids, check_index(lua, 1, dataset->task_count));
    return output_return_json(lua, cJSON_CreateString(id));
}

static int get_trial(lua_State *lua) {
    const Dataset *dataset = loaded_dataset(lua);
    const DatasetTrial *trial = &dataset->trials[check_index(lua, 1, dataset->trial_count)];
    row_push_id(lua, &dataset->runs[dataset->arms[trial->arm].run], trial->index);
    lua_pushinteger(lua, (lua_Integer)trial->task + 1);
    lua_pushinteger(lua, (lua_Integer)trial->arm + 1);
    lua_pushinteger(lua, (lua_Integer)trial->repeat);
    lua_pushstring(lua, STATUS_NAMES[trial->status]);
    lua_pushboolean(lua, trial->suspect);
    return 6;
}

int statistics_open(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"dataset", get_dataset},   {"estimate", get_estimate},

        {"compare", compare_arms},  {"test_proportions", compare_proportions},
        {"interval", get_interval}, {"friction", get_friction},
        {"task", get_task},         {"trial", get_trial},
        {nullptr, nullptr}};
    luaL_newlib(lua, functions);
    lua_pushnumber(lua, ALPHA);
    lua_setfield(lua, -2, "ALPHA");
    lua_pushnumber(lua, MARGIN);
    lua_setfield(lua, -2, "MARGIN");
    return 1;
}
