#include "run/save.h"

#include "results/format_1.h"
#include "results/run_folder.h"
#include "store/gc_roots.h"
#include "util/files.h"
#include "util/log.h"

/* How much of the `plan` pin a line of tasks.jsonl has. */
#define PLAN_DIGITS 16

/* Trials that have run stay as they were, so a word that the label has lost never comes back. */
cJSON *run_label(const Plan *plan, const cJSON *recorded) {
    static const char *const words[] = {"production-like", "isolated", "reproducible"};
    cJSON *label = cJSON_CreateObject();
    for (size_t i = 0; i < LENGTH(words); i++) {
        const cJSON *earlier = json_get(json_get(recorded, "label"), words[i]);
        json_set_copy(label, words[i],
                      cJSON_IsString(earlier)
                          ? earlier
                          : json_get(json_get(plan->summary, "label"), words[i]));
    }
    return label;
}

static bool describe_trials(const Plan *plan, cJSON *recorded, Error *error) {
    cJSON *tasks = plan_call(plan, "tasks", nullptr, error);
    if (!tasks)
        return false;
    json_set_text(recorded, "file", plan->script.file);
    json_set(recorded, "tasks", tasks);
    json_set_copy(recorded, "arms", json_get(plan->summary, "arms"));
    json_set_copy(recorded, "list_prices", json_get(plan->summary, "list_prices"));
    json_set_copy(recorded, "branch", json_get(plan->summary, "branch"));
    json_set_number(recorded, "repeats", (double)plan->size.repeats);
    json_set_number(recorded, "total", (double)plan_total(plan));
    cJSON *sizes =
        plan->earlier_count ? json_set(recorded, "earlier_sizes", cJSON_CreateArray()) : nullptr;
    for (size_t i = 0; i < plan->earlier_count; i++) {
        cJSON *size = json_append_object(sizes);
        json_set_number(size, "tasks", (double)plan->earlier_sizes[i].tasks);
        json_set_number(size, "arms", (double)plan->earlier_sizes[i].arms);
        json_set_number(size, "repeats", (double)plan->earlier_sizes[i].repeats);
    }
    cJSON_DeleteItemFromObjectCaseSensitive(recorded, "no_solve");
    if (plan->skips_proofs)
        cJSON_AddTrueToObject(recorded, "no_solve");
    json_set(recorded, "label", run_label(plan, recorded));
    lock_write(plan, recorded);
    return true;
}

void run_describe_limits(const Plan *plan, cJSON *recorded) {
    Amounts amounts = limits_of(json_get(plan->summary, "limits"));
    cJSON *limits = json_set(recorded, "limits", cJSON_CreateObject());
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        json_set_number(limits, resource_names[resource],
                        (double)amounts.of[resource] / (resource == TIME ? 1000 : 1));
}

cJSON *run_describe(const Plan *plan, Error *error) {
    cJSON *recorded = cJSON_CreateObject();
    json_set_number(recorded, "format", RUN_FORMAT);
    json_set_text(recorded, "name", plan->name);
    json_set_text(recorded, "created", format_now().text);
    json_set_text(recorded, "trialbox", VERSION);
    run_describe_limits(plan, recorded);
    if (!describe_trials(plan, recorded, error))
        json_free(&recorded);
    return recorded;
}

cJSON *run_describe_again(const Plan *plan, cJSON *recorded, const char *history, Error *error) {
    cJSON *entry = json_append_object(json_list_at(recorded, history));
    json_set_text(entry, "created", format_now().text);
    json_set_copy(entry, "earlier_pins", json_get(recorded, "pins"));
    return describe_trials(plan, recorded, error) ? entry : nullptr;
}

static bool add_run_root(Plan *plan, const char *folder, Error *error) {
    return store_add_run_root(&plan->store, plan->id.hex, folder, plan->script.file, plan->name,
                              error);
}

bool run_keep_inputs(Plan *plan, const char *folder, Error *error) {
    return add_run_root(plan, folder, error) && sources_save(&plan->sources, folder, error);
}

static bool write_tasks(FILE *out, void *context, Error *error) {
    const Plan *plan = context;
    const char *pin = map_get(&plan->pins, "plan");
    AUTO_FREE char *digest = pin ? format_text("%.*s", PLAN_DIGITS, pin) : nullptr;
    for (uint64_t i = 0; i < plan->size.tasks; i++) {
        AUTO_JSON *task = plan_call(plan, "task", cJSON_CreateNumber((double)i), error);
        if (!task)
            return false;
        if (cJSON_IsFalse(task))
            continue;
        json_get(task, "keys")->type = cJSON_Raw;
        if (digest)
            json_set_text(task, "plan", digest);
        json_write_line(out, task);
    }
    return true;
}

bool run_save_tasks(const Plan *plan, const char *folder, Error *error) {
    return run_folder_write_tasks(folder, write_tasks, (void *)plan, error);
}

/* The user may have made a new run's folder beforehand. One that holds a run is left as it is,
 * since its owner may have chosen to share it. Some file systems take a mode and ignore it. */
static bool make_private(const char *folder, Error *error) {
    AUTO_FREE char *plan = path_join(folder, "run.json");
    struct stat status;
    if (access(plan, F_OK) == 0)
        return true;
    if (stat(folder, &status) < 0 ||
        (status.st_mode & 077 && chmod(folder, status.st_mode & 02700) < 0) ||
        stat(folder, &status) < 0)
        return fail_errno(error, "can't close %s to other users; name a new folder in it", folder);
    return !(status.st_mode & 077) ||
           fail(error, "can't close %s to other users: its file system keeps no modes", folder);
}

bool run_save(Plan *plan, const char *folder, const cJSON *recorded, Error *error) {
    log_step("writing the plan to %s", folder);
    return make_private(folder, error) && run_keep_inputs(plan, folder, error) &&
           run_folder_write_plan(folder, recorded, error) && run_save_tasks(plan, folder, error);
}

/* What has been read since the run began is pinned in a file of its own, or is the engine's. */
static void drop_late_pins(const Plan *plan, const cJSON *earlier, cJSON *pins) {
    for (cJSON *pin = pins->child, *next; pin; pin = next) {
        next = pin->next;
        if ((map_get(&plan->sources.late, pin->string) || starts_with(pin->string, "plugin:")) &&
            !json_get(earlier, pin->string))
            cJSON_Delete(cJSON_DetachItemViaPointer(pins, pin));
    }
}

bool run_save_pinned(Plan *plan, const char *folder, Error *error) {
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    AUTO_JSON *earlier = cJSON_Duplicate(json_get(recorded, "pins"), true);
    if (!recorded)
        return false;
    lock_write(plan, recorded);
    drop_late_pins(plan, earlier, json_get(recorded, "pins"));
    return add_run_root(plan, folder, error) && run_save_tasks(plan, folder, error) &&
           run_folder_write_plan(folder, recorded, error);
}

typedef struct {
    const char *plan;
    int arms, count;
} Counting;

static bool count_task(const cJSON *task, void *context, Error *) {
    Counting *counting = context;
    counting->count += strncmp(json_text(task, "plan", "none"), counting->plan, PLAN_DIGITS) == 0 &&
                       cJSON_GetArraySize(json_get(task, "keys")) == counting->arms;
    return true;
}

bool run_has_task_keys(const char *folder, const cJSON *recorded) {
    Counting counting = {json_text(json_get(recorded, "pins"), "plan", ""),
                         cJSON_GetArraySize(json_get(recorded, "arms")), 0};
    return !json_get(recorded, OLD_PLAN_PIN) &&
           run_folder_read_tasks(folder, count_task, &counting, IGNORED) &&
           counting.count == cJSON_GetArraySize(json_get(recorded, "tasks"));
}
