/* The `grading` that plugins/trialbox/verdict/ gets for a trial: its changes, and the means to run
 * its verifier on them, on a part of them, and on the solution's. verdict/types.lua describes it.
 */
#include "run/trial.h"
#include "store/parent.h"
#include "util/blocking.h"
#include "util/files.h"
#include "util/glob.h"
#include "util/queue.h"
#include "util/redact.h"

#define TASKS "trialbox.controls" /* a table in the registry, for what Lua keeps of each task */
#define TEXT_MAX (8 * MIB)
#define HIDDEN_FILES_MAX 2000
#define HIDDEN_TEXT_MAX (256 * KIB)

/* Ends a method that may have waited. A trial that has become an error goes no further. */
static int conclude(lua_State *lua, Trial *trial, int results) {
    call_note_wait();
    if (fiber_cancelled() || trial->abandoned)
        return call_abort(lua, "cancelled");
    return trial->failed ? script_raise(lua, &trial->error) : results;
}

static void set_flag(lua_State *lua, const char *key, bool flag) {
    lua_pushboolean(lua, flag);
    lua_setfield(lua, -2, key);
}

static void set_count(lua_State *lua, const char *key, uint64_t count) {
    lua_pushinteger(lua, (lua_Integer)count);
    lua_setfield(lua, -2, key);
}

static bool is_opened(const Trial *trial) {
    return trial->client && trial->client->stored && !trial->control;
}

static bool has_own_environment(const Trial *trial) {
    return json_get(trial->verifier, "environment");
}

static const TrialLayers *verifier_layers(const Trial *trial) {
    return trial->layers->own_verifier ? trial->layers->own_verifier : trial->layers;
}

static cJSON *verifier_environment(const Trial *trial) {
    return has_own_environment(trial) ? json_get(trial->verifier, "environment")
                                      : trial->environment;
}

static const ExactChanges *changes_of(const Trial *trial, bool outside) {
    return has_own_environment(trial) ? &trial->inputs
           : outside                  ? &trial->outside
                                      : &trial->changes;
}

/* Those that the argument at that place names. */
static const ExactChanges *check_changes(lua_State *lua, int place) {
    const Trial *trial = lua_trial_check(lua);
    const ExactChanges *sets[] = {&trial->changes, &trial->outside, &trial->inputs,
                                  &trial->branch.original, &trial->branch.replayed};
    return sets[luaL_checkoption(lua, place, nullptr,
                                 ARGV("workspace", "outside", "inputs", "original", "replayed"))];
}

static int list_changes(lua_State *lua) {
    const ExactChanges *changes = check_changes(lua, 2);
    lua_createtable(lua, (int)changes->count, 0);
    for (size_t i = 0; i < changes->count; i++) {
        const ExactChange *change = &changes->items[i];
        lua_createtable(lua, 0, 12);
        set_count(lua, "number", i + 1);
        lua_set_text(lua, "path", change->path);
        lua_set_text(lua, "origin", change->origin);
        lua_set_text(lua, "kind", (char[]){(char)change->kind, '\0'});
        set_count(lua, "size", change->size);
        set_count(lua, "time", change->time);
        set_flag(lua, "existed", change->old_kind);
        set_flag(lua, "executable", change->mode & 0111);
        set_flag(lua, "ignored", change->ignored);
        set_flag(lua, "of_start", change->of_start);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int is_external_link(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    size_t number = (size_t)luaL_checkinteger(lua, 2) - 1;
    luaL_argcheck(lua, number < trial->inputs.count, 2, "no such input");
    lua_pushboolean(lua, inputs_link_is_external(trial, &trial->inputs.items[number]));
    return conclude(lua, trial, 1);
}

static void push_data(lua_State *lua, Trial *trial, const ExactChanges *changes, uint64_t start,
                      uint64_t size) {
    AUTO_BUFFER text = {};
    Error error;
    if (size && !changes_read_part(changes, start, size, &text, &error))
        trial_fail(trial, &error);
    lua_pushlstring(lua, buffer_text(&text), text.length);
}

static int read_change(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    const ExactChanges *changes = check_changes(lua, 3);
    size_t number = (size_t)luaL_checkinteger(lua, 2) - 1;
    uint64_t start = (uint64_t)luaL_optinteger(lua, 4, 0);
    uint64_t most = (uint64_t)luaL_optinteger(lua, 5, TEXT_MAX);
    luaL_argcheck(lua, number < changes->count, 2, "no such change");
    const ExactChange *change = &changes->items[number];
    uint64_t old_size = lua_isnoneornil(lua, 4) ? change->old_size : 0;
    push_data(lua, trial, changes, change->data + start,
              smaller(less_by(change->size, start), most));
    push_data(lua, trial, changes, change->old_data, smaller(old_size, most));
    return conclude(lua, trial, 2);
}

static int mask(lua_State *lua) {
    const Trial *trial = lua_trial_check(lua);
    size_t length;
    const char *text = luaL_checklstring(lua, 2, &length);
    luaL_Buffer copy;
    redact_bytes(&trial->run->redactions,
                 memcpy(luaL_buffinitsize(lua, &copy, length), text, length), length);
    luaL_pushresultsize(&copy, length);
    return 1;
}

typedef struct {
    const Trial *trial;
    const char *folder; /* in the workspace, or in a layer's tree */
    Strings names;
    Buffer text;
} Listing;

static void listing_free(Listing *listing) {
    strings_free(&listing->names);
    buffer_free(&listing->text);
}

/* Adds the names in a layer's folder to those of the layers beneath. A whiteout takes one away. */
static void add_names(int folder, Strings *names) {
    AUTO_STRINGS all = *names;
    *names = (Strings){};
    folder_list(folder, &all, IGNORED);
    for (size_t i = 0; i < all.count; i++) {
        struct stat status;
        if (fstatat(folder, all.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISCHR(status.st_mode))
            strings_add(names, all.items[i]);
    }
}

static void list_folder_in(const Digest *layer, LayerKind kind, Listing *listing) {
    AUTO_FREE char *path = store_layer_path(&listing->trial->run->plan->store, layer);
    AUTO_CLOSE int root = open(path, FOLDER_FLAGS);
    AUTO_CLOSE int folder = open_beneath(root, listing->folder, FOLDER_FLAGS);
    if (folder >= 0)
        add_names(folder, &listing->names);
    else if (kind == LAYER_WORK && (errno == ENOTDIR || errno == ELOOP))
        strings_free(&listing->names);
}

static void list_folder_of(const Layers *layers, Listing *listing) {
    const Trial *trial = listing->trial;
    for (const struct Layer *layer = layers->items; layer < layers->items + layers->count;
         layer++) {
        if (layer->kind != LAYER_WORK && trial->layout->workspace[1])
            continue;
        Digest parent;
        if (layer_parent(trial->run->plan->store.folder, &layer->name, &parent))
            list_folder_in(&parent, layer->kind, listing);
        list_folder_in(&layer->name, layer->kind, listing);
    }
}

static bool list_start_folder(void *context, Error *) {
    Listing *listing = context;
    list_folder_of(&listing->trial->layers->start, listing);
    for (size_t i = 0; i < listing->trial->turns.number; i++)
        list_folder_of(turns_fixtures(listing->trial, i), listing);
    return true;
}

static bool list_hidden_file(WalkEntry *visit, void *context, Error *) {
    Listing *listing = context;
    visit->skip = same_text(visit->name, ".git");
    if (visit->entry.kind != ENTRY_FILE)
        return true;
    strings_take(&listing->names, path_join(listing->folder, visit->entry.path));
    AUTO_CLOSE int fd = listing->text.length < HIDDEN_TEXT_MAX
                            ? openat(visit->folder, visit->name, O_RDONLY | O_CLOEXEC)
                            : -1;
    if (fd >= 0)
        file_read_descriptor(fd, HIDDEN_TEXT_MAX, &listing->text, IGNORED);
    return listing->names.count < HIDDEN_FILES_MAX;
}

static bool list_hidden_files(void *context, Error *) {
    Listing *listing = context;
    const Trial *trial = listing->trial;
    const Layers *layers = &verifier_layers(trial)->verifier;
    for (const struct Layer *layer = layers->items; layer < layers->items + layers->count;
         layer++) {
        AUTO_FREE char *path = store_layer_path(&trial->run->plan->store, &layer->name);
        listing->folder =
            layer->kind == LAYER_WORK ? verifier_layers(trial)->layout->workspace : "/";
        tree_walk_in_mode(WALK_READABLE, AT_FDCWD, path, "", list_hidden_file, listing, IGNORED);
    }
    return true;
}

static void push_listing(lua_State *lua, BlockingWork work, const Trial *trial,
                         const char *folder) {
    AUTO(listing_free) Listing listing = {.trial = trial, .folder = folder};
    blocking_run(work, &listing, IGNORED);
    AUTO_JSON *names = json_new_strings(&listing.names);
    value_push(lua, names);
    lua_pushlstring(lua, buffer_text(&listing.text), listing.text.length);
}

static int list_start(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    push_listing(lua, list_start_folder, trial, luaL_checkstring(lua, 2));
    return conclude(lua, trial, 2);
}

static int list_hidden(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    push_listing(lua, list_hidden_files, trial, nullptr);
    return conclude(lua, trial, 2);
}

static int matches(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 3);
    bool found = false;
    for (int i = 1; !found && lua_istable(lua, 2) && lua_rawgeti(lua, 2, i) == LUA_TSTRING; i++) {
        found = glob_matches(lua_tostring(lua, -1), path);
        lua_pop(lua, 1);
    }
    lua_pushboolean(lua, found);
    return 1;
}

/* From a list of the changes' numbers, at that key of the options. */
static bool *read_chosen(lua_State *lua, const char *key, const ExactChanges *changes) {
    bool *chosen = lua_getfield(lua, 2, key) == LUA_TTABLE
                       ? allocate(changes->count + 1, sizeof(bool))
                       : nullptr;
    for (size_t i = 1; chosen && i <= lua_rawlen(lua, -1); i++) {
        lua_rawgeti(lua, -1, (lua_Integer)i);
        chosen[smaller((uint64_t)lua_tointeger(lua, -1) - 1, changes->count)] = true;
        lua_pop(lua, 1);
    }
    return chosen;
}

/* The untouched start's inputs are those of an agent that does nothing. */
static void do_nothing(Trial *control) {
    Error error;
    json_append_once(json_list_at(json_get(control->spec, "agent"), "run"), "true");
    if (!agent_work(control, &error))
        inputs_give_up(control, &error);
}

static void push_verifier_run(lua_State *lua, Trial *trial) {
    AUTO_FREE bool *workspace = read_chosen(lua, "workspace", changes_of(trial, false));
    AUTO_FREE bool *outside = read_chosen(lua, "outside", changes_of(trial, true));
    lua_getfield(lua, 2, "control");
    lua_getfield(lua, 2, "time");
    lua_getfield(lua, 2, "watch_network");
    const char *name = lua_tostring(lua, -3);
    uint64_t time = (uint64_t)lua_tointeger(lua, -2);
    AUTO(control_end) Trial *control = name ? control_begin(trial, name) : nullptr;
    if (name && !control)
        return;
    if (control && workspace)
        buffer_add(&control->answer, trial->answer.data, trial->answer.length);
    Trial *watched = control ? control : trial;
    if (watched->control && lua_toboolean(lua, -1))
        cJSON_AddArrayToObject(cJSON_AddObjectToObject(verifier_environment(watched), "network"),
                               "allow");
    if (control)
        control->same_sandbox = false;
    bool is_idle = control && !workspace && control->layers->inputs.count;
    if (is_idle)
        do_nothing(control);
    lua_pushvalue(lua, 3);
    int function = luaL_ref(lua, LUA_REGISTRYINDEX);
    ChosenChanges selection = {is_idle ? control : trial, workspace, outside};
    AUTO_JSON *run = verify_once(control ? control : trial,
                                 workspace || is_idle ? &selection : nullptr, time, function);
    luaL_unref(lua, LUA_REGISTRYINDEX, function);
    if (control)
        control_pass_on_failure(control, trial);
    value_push(lua, run);
}

static int run_verifier(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    luaL_checktype(lua, 2, LUA_TTABLE);
    push_verifier_run(lua, trial);
    return conclude(lua, trial, 1);
}

static bool push_command_result(lua_State *lua, Trial *trial, Error *error) {
    AUTO_BUFFER score = {};
    int exit_code;
    bool scored;
    if (!verify_run_command(trial, &exit_code, &score, &scored, error))
        return false;
    lua_pushinteger(lua, exit_code);
    scored ? (void)lua_pushlstring(lua, buffer_text(&score), score.length) : lua_pushnil(lua);
    return true;
}

static int run_command(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    Error error;
    bool ran = push_command_result(lua, trial, &error);
    call_note_wait();
    return ran ? 2 : script_raise(lua, &error);
}

static int read_output(lua_State *lua) {
    const Buffer *output = &lua_trial_check(lua)->verifier_output;
    lua_pushlstring(lua, buffer_text(output), output->length);
    return 1;
}

static int open_private(lua_State *lua) {
    lua_pushboolean(lua, verify_open_private(lua_trial_check(lua)));
    call_note_wait();
    return 1;
}

static int watch(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    size_t length;
    const char *paths = luaL_checklstring(lua, 2, &length);
    ClockMark mark = trial_mark_clock(trial);
    Buffer written = {};
    sandbox_watch(trial->sandbox, lua_toboolean(lua, 3), paths, length, &written, IGNORED);
    trial_charge(trial, mark, 0);
    lua_pushlstring(lua, buffer_text(&written), written.length);
    buffer_free(&written);
    return conclude(lua, trial, 1);
}

/* A solution that can't be run is no fault of the trial's, and the function is then not called. */
static void call_with_solution(lua_State *lua, Trial *trial) {
    AUTO(control_end) Trial *solution = control_begin(trial, "solution");
    Error error;
    if (!solution || !agent_work(solution, &error) || solution->failed)
        return;
    lua_pushvalue(lua, 2);
    lua_grading_push(lua, solution);
    lua_grading_describe(lua, solution);
    call_note_wait();
    if (lua_pcall(lua, 1, 0, 0) != LUA_OK) {
        error_set(&error, "%s", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "it failed");
        trial_fail(solution, &error);
    }
    control_pass_on_failure(solution, trial);
}

static int solve(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    call_with_solution(lua, trial);
    return conclude(lua, trial, 0);
}

/* The lock is released here, as a call that is aborted runs no more Lua. */
static int call_alone(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    const char *name = luaL_checkstring(lua, 3);
    if (lua_getfield(lua, 2, name) == LUA_TNIL) {
        *(Lock *)lua_newuserdatauv(lua, sizeof(Lock), 0) = (Lock){};
        lua_pushvalue(lua, -1);
        lua_setfield(lua, 2, name);
    }
    Lock *lock = lua_touserdata(lua, -1);
    bool waits = lock->held || lock->queue.first;
    if (waits)
        admission_set_paused(trial, true);
    bool taken = lock_take(lock, IGNORED);
    if (waits)
        admission_set_paused(trial, false);
    call_note_wait();
    lua_pushvalue(lua, 4);
    bool raised = taken && lua_pcall(lua, 0, 0, 0) != LUA_OK;
    if (taken)
        lock_release(lock);
    return raised ? lua_error(lua) : conclude(lua, trial, 0);
}

static bool let_client_act(lua_State *lua, Trial *trial, Error *error) {
    lua_settop(lua, 3);
    AUTO_JSON *variables = lua_isnil(lua, 3)
                               ? cJSON_CreateArray()
                               : plan_check(trial->run->plan, "Variables", lua, 3, error);
    AUTO_JSON *notices = variables ? value_to_json(lua, 2, error) : nullptr;
    JSON_EACH (notice, notices)
        text_print(stderr, "trialbox: %s\n", json_as_text(notice));
    json_add_variables(variables, &trial->variables);
    if (notices)
        trial->client->act(trial, error);
    return notices;
}

static int hand_over(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    Error error;
    luaL_argcheck(lua, is_opened(trial), 1, "no stored trial");
    if (!(trial->abandoned = let_client_act(lua, trial, &error)))
        trial_fail(trial, &error);
    return conclude(lua, trial, 0);
}

void lua_grading_push(lua_State *lua, Trial *trial) {
    static const luaL_Reg methods[] = {{"list_changes", list_changes},
                                       {"read_change", read_change},
                                       {"mask", mask},
                                       {"compare_texts", branch_compare_texts},
                                       {"list_start", list_start},
                                       {"list_hidden", list_hidden},
                                       {"matches", matches},
                                       {"run_verifier", run_verifier},
                                       {"run_command", run_command},
                                       {"read_output", read_output},
                                       {"open_private", open_private},
                                       {"watch", watch},
                                       {"solve", solve},
                                       {"call_alone", call_alone},
                                       {"hand_over", hand_over},
                                       {"is_external_link", is_external_link},
                                       {nullptr, nullptr}};
    lua_trial_push_object(lua, trial, "grading", methods);
}

cJSON *trial_call(Trial *trial, const char *name, cJSON *argument, Error *error) {
    AUTO_CALL call = {};
    call_begin(&trial->run->plan->script, trial->run->calls, NEVER, &call);
    call.compute_max = MINUTE;
    lua_pushstring(call.lua, name);
    lua_grading_push(call.lua, trial);
    lua_grading_describe(call.lua, trial);
    value_push(call.lua, argument);
    cJSON_Delete(argument);
    return call_run(&call, 1, error) ? value_to_json(call.lua, -1, error) : nullptr;
}

static void add_volume_paths(cJSON *paths, const cJSON *sandbox) {
    JSON_EACH (volume, json_get(sandbox, "volumes"))
        json_append_once(paths, json_text(volume, "at", ""));
}

void lua_grading_describe(lua_State *lua, Trial *trial) {
    const cJSON *network = json_get(trial->environment, "network");
    value_push(lua, trial->verifier);
    if (json_count(trial->verifier, "run")) {
        lua_rawgeti(lua, LUA_REGISTRYINDEX, (lua_Integer)json_count(trial->verifier, "run"));
        lua_setfield(lua, -2, "run");
    }
    lua_setfield(lua, -2, "verifier");
    lua_trial_push(lua, trial);
    lua_setfield(lua, -2, "trial");
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, TASKS);
    lua_setfield(lua, -2, "tasks");
    const SandboxLayout *layout = verifier_layers(trial)->layout;
    lua_set_text(lua, "workspace", layout->workspace);
    lua_set_text(lua, "workdir", layout->cwd);
    AUTO_JSON *volumes = cJSON_CreateArray();
    add_volume_paths(volumes, trial->environment);
    JSON_EACH (container, json_get(trial->environment, "containers"))
        add_volume_paths(volumes, container);
    value_push(lua, volumes);
    lua_setfield(lua, -2, "volumes");
    if (trial->turns.number)
        set_count(lua, "turn", trial->turns.number);
    set_flag(lua, "has_answer", trial->answer.length);
    set_flag(lua, "has_touched_files", trial->changes.touched_count);
    set_flag(lua, "has_solution", json_get(trial->spec, "solution"));
    set_flag(lua, "is_solution", json_flag(trial->agent, "solves"));
    set_flag(lua, "is_opened", is_opened(trial));
    set_flag(lua, "is_proved", proofs_have_proved(trial->run->proofs, trial->planned));
    set_flag(lua, "has_network",
             json_get(verifier_environment(trial), "network") ||
                 json_get(trial->verifier, "network"));
    bool is_costly = json_get(trial->verifier, "judge") || trial->lacks_live_services ||
                     json_first(json_get(network, "services"));
    set_flag(lua, "has_controls",
             json_get(trial->verifier, "controls") ? json_flag(trial->verifier, "controls")
                                                   : !is_costly);
}
