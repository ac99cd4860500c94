#include "plan/plan.h"

#include "plan/pack_mark.h"
#include "plan/prepare.h"
#include "site/target.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/log.h"

#include <inttypes.h>
#include <sodium/core.h>

/* The plan's Lua runs on the main thread of the state, which has no hook. So it is quick, never
 * lets another fiber run, and finds that thread's stack empty. */
static lua_State *push_function(const Plan *plan, const char *name) {
    lua_State *lua = plan->script.lua;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, plan->calls);
    lua_getfield(lua, -1, name);
    lua_remove(lua, -2);
    return lua;
}

static bool call_protected(lua_State *lua, int arguments, Error *error) {
    void *plugin = fiber_local(); /* whose bounds are not the plan's */
    fiber_set_local(nullptr);
    int status = lua_pcall(lua, arguments, 1, 0);
    fiber_set_local(plugin);
    if (status == LUA_OK)
        return true;
    error_set(error, "%s", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "the plan's Lua failed");
    lua_pop(lua, 1);
    return false;
}

static cJSON *finish_call(lua_State *lua, int arguments, Error *error) {
    if (!call_protected(lua, arguments, error))
        return nullptr;
    cJSON *result = value_to_plan_json(lua, -1, error);
    lua_pop(lua, 1);
    return result;
}

cJSON *plan_call(const Plan *plan, const char *name, cJSON *argument, Error *error) {
    lua_State *lua = push_function(plan, name);
    value_push(lua, argument);
    cJSON_Delete(argument);
    return finish_call(lua, 1, error);
}

cJSON *plan_check(const Plan *plan, const char *kind, lua_State *from, int index, Error *error) {
    lua_State *lua = push_function(plan, "check");
    lua_pushstring(lua, kind);
    lua_pushvalue(from, index);
    lua_xmove(from, lua, 1);
    return finish_call(lua, 2, error);
}

void plan_push_meta(const Plan *plan, size_t task, lua_State *to) {
    lua_State *lua = push_function(plan, "meta");
    lua_pushinteger(lua, (lua_Integer)task);
    lua_call(lua, 1, 1);
    lua_xmove(lua, to, 1);
}

static bool take_summary(Plan *plan, cJSON *summary) {
    if (!summary)
        return false;
    json_free(&plan->summary);
    plan->summary = summary;
    plan->name = json_text(summary, "name", "");
    plan->size = (PlanSize){json_count(summary, "tasks"),
                            (uint64_t)cJSON_GetArraySize(json_get(summary, "arms")),
                            json_count(summary, "repeats")};
    return true;
}

/* A reopened plan keeps the defaults that it had, as far as this site allows them. */
static void add_site_options(Plan *plan, cJSON *options) {
    cJSON *defaults = cJSON_AddObjectToObject(options, "defaults");
    site_fill_limits(plan->site, &plan->defaults);
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++) {
        uint64_t *amount = &plan->defaults.of[resource];
        *amount = smaller(*amount, site_trial_cap(plan->site, resource));
        json_set_number(defaults, resource_names[resource], (double)*amount);
    }
    cJSON *totals = cJSON_AddObjectToObject(options, "totals");
    for (Resource resource = TRIALS; resource < TIME; resource++)
        json_set_number(totals, resource_names[resource],
                        (double)smaller(site_total_cap(plan->site, resource), AMOUNT_MAX));
    json_set_number(options, "time_cap",
                    (double)smaller(site_trial_cap(plan->site, TIME), AMOUNT_MAX));
}

/* With no file, the experiment is an empty table, and paths start in the current folder. */
static bool evaluate(Plan *plan, const char *path, const char *shown, Error *error) {
    Script *script = &plan->script;
    if (path)
        return script_open(script, &plan->sources, path, shown, error);
    if (!script_open_plain(script, &plan->sources, error))
        return false;
    free(script->shown);
    free(script->folder);
    script->shown = copy_text(shown);
    lua_newtable(script->lua);
    return (script->folder = getcwd(nullptr, 0)) || fail_errno(error, "the current folder");
}

bool plan_load(Plan *plan, const char *path, const char *shown, cJSON *options, Error *error) {
    AUTO_JSON *owned = options;
    const char *file = path_name(path ? path : shown), *dot = strrchr(file, '.');
    AUTO_FREE char *name =
        format_text("%.*s", dot && dot > file ? (int)(dot - file) : INT_MAX, file);
    plan->sources.pins = &plan->pins;
    log_step("running %s", path ? path : shown);
    /* A plan digests much, and until this call libsodium does so without vector instructions. */
    if (sodium_init() < 0)
        return fail(error, "can't start libsodium");
    if (!(plan->site = site_load(error)) || !evaluate(plan, path, shown, error))
        return false;
    lua_State *lua = plan->script.lua;
    if (!lua_istable(lua, -1))
        return fail(error, "%s: it must end with `return tb.experiment { ... }`", shown);
    const char *calls = json_get(options, "serve") ? "trialbox.serve" : "trialbox.plan";
    if (!script_require(&plan->script, calls, &plan->calls, error))
        return false;
    json_set_text(options, "name", name);
    add_site_options(plan, options);
    push_function(plan, "open");
    value_push(lua, options);
    lua_rotate(lua, -3, -1); /* what the file returned is the last argument */
    if (!take_summary(plan, finish_call(lua, 2, error)))
        return false;
    json_merge(&plan->budget, json_get(plan->summary, "budget"));
    log_step("checked it: tasks %" PRIu64 ", arms %" PRIu64 ", repeats %" PRIu64, plan->size.tasks,
             plan->size.arms, plan->size.repeats);
    return true;
}

bool plan_open(Plan *plan, const char *file, cJSON *options, Error *error) {
    AUTO_FREE char *path = realpath(file, nullptr);
    if (!path)
        error_set_errno(error, "%s", file);
    else if (is_pack(file))
        error_set(error, "%s is a pack; start it with `trialbox rerun %s --out DIR`", file, file);
    else
        return plan_load(plan, path, file, options, error);
    cJSON_Delete(options);
    return false;
}

void plan_close(Plan *plan) {
    plan_stop_preparing(plan);
    for (size_t i = 0; i < plan->start_count; i++)
        trial_layers_free(&plan->starts[i]);
    for (size_t i = 0; i < plan->agent_count; i++)
        layers_free(&plan->agent_layers[i]);
    free(plan->starts);
    free(plan->agent_layers);
    free(plan->earlier_sizes);
    sandbox_layouts_free(&plan->layouts);
    map_free(&plan->estimate.seen);
    strings_free(&plan->notices);
    strings_free(&plan->drift);
    json_free(&plan->summary);
    json_free(&plan->budget);
    json_free(&plan->recorded_pins);
    json_free(&plan->recorded_cache_entries);
    script_close(&plan->script);
    sources_free(&plan->sources);
    map_free(&plan->pins);
    store_close(&plan->store);
    *plan = (Plan){};
}

bool fail_at(const Plan *plan, const cJSON *table, Error *error) {
    if (plan->script.lua)
        origin_add_context(&plan->script, json_text(table, "where", ""), error);
    return false;
}

Amounts limits_of(const cJSON *limits) {
    Amounts amounts = {};
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        amounts.of[resource] = json_count(limits, resource_names[resource]);
    return amounts;
}

void environment_add_variables(const cJSON *environment, const char *cwd, Strings *variables) {
    json_add_variables(json_get(environment, "env"), variables);
    AUTO_BUFFER path = {};
    JSON_EACH (entry, json_get(environment, "path")) {
        AUTO_FREE char *folder = path_join(cwd, entry->valuestring);
        buffer_printf(&path, "%s:", folder);
    }
    buffer_add_text(&path, strings_get_variable(variables, "PATH"));
    strings_set_variable(variables, "PATH", path.data);
}

bool plan_check_location_here(const Plan *plan, Error *error) {
    return location_check(json_get(plan->summary, "locations"), plan->site->policy->location,
                          "this machine", error);
}

bool plan_configure_models(const Plan *plan, const char *provider, const cJSON *models,
                           cJSON *config, Error *error) {
    cJSON *use = cJSON_CreateObject();
    json_set_text(use, "provider", provider);
    json_set_copy(use, "models", models);
    json_set(use, "needs_price", cJSON_CreateBool(json_get(plan->budget, "cost") != nullptr));
    AUTO_JSON *configured = plan_call(plan, "configure_models", use, error);
    json_merge(&config, configured);
    json_set_copy(config, "run_budget", plan->budget);
    return configured;
}
