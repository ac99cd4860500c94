#include "plan/pin_inputs.h"

#include "plan/inputs_version.h"
#include "plan/makers.h"
#include "rootfs/inputs/fixture.h"
#include "rootfs/inputs/lfs.h"
#include "rootfs/inputs/library.h"
#include "rootfs/inputs/snapshot.h"
#include "rootfs/inputs/uncommitted.h"
#include "store/text_layers.h"
#include "util/files.h"

/* Neighbouring files up to this size share a layer, since a sandbox can have only so many. */
#define SMALL_FILE MIB

/* A repo or a fixture. Its texts point into `written`, but for `at`. */
typedef struct {
    const cJSON *written;
    Repo repo;        /* if `repo.url` is set. Its filter serves a fixture too. */
    const char *path; /* or this, as written */
    Buffer text;      /* or this */
    char *at;         /* nullptr if left out */
    bool at_folder;   /* `at` was "." or ended with a slash: a file goes into it */
} Input;

/* Fixtures that become one layer. */
typedef struct {
    LayerKind kind;
    FixturePart *parts;
    size_t count;
    Strings owned; /* the parts' paths */
    Buffer name;   /* in the pins; empty while all are texts, which the experiment itself pins */
    const Input *last;
    bool needs_date;
} Group;

static const char *own(Strings *owned, char *text) {
    strings_take(owned, text);
    return text;
}

/* For the names of pins, since trialbox may be installed elsewhere when the run is opened again. */
static const char *portable_path(const char *path) {
    return built_in_name(path) ? built_in_name(path) : path;
}

/* Where drift is allowed and the pinned commit can't be had, the ref is taken as it is now. */
static bool find_commit(const InputPlace *place, const Repo *repo, const char *name, RepoPin *pin,
                        Error *error) {
    Plan *plan = place->plan;
    Repo pinned = *repo;
    if ((pinned.ref = (char *)plan_find_pin(plan, name))) {
        if (repo_resolve(&plan->store, &pinned, plan->script.folder, pin, error))
            return true;
        repo_pin_free(pin);
        if (!plan->allow_drift)
            return fail_within(error,
                               "your store has no sound copy of the commit %.12s, and its "
                               "origin can't give it",
                               pinned.ref);
    }
    if (!repo_resolve(&plan->store, repo, plan->script.folder, pin, error))
        return false;
    AUTO_FREE char *config = user_config_folder();
    if (config)
        plan_watch(plan, config, "library.json");
    for (const char *const *file = ARGV("HEAD", "refs", "packed-refs", "reftable");
         pin->local && *file; file++) {
        plan_watch(plan, pin->folder, *file);
        plan_watch(plan, pin->common, *file);
    }
    if (uncommitted_work_exists(pin))
        strings_take(&plan->notices, format_text("%s has uncommitted work, which trials won't see: "
                                                 "they start from commit %.12s",
                                                 repo->url, pin->commit));
    plan_set_pin(plan, name, pin->commit);
    return true;
}

static void add_notice(Plan *plan, char *notice) {
    if (strings_contain(&plan->notices, notice))
        free(notice);
    else
        strings_take(&plan->notices, notice);
}

/* `date` starts as the time that such an input has where nothing lies beneath it. */
static bool date_input(const InputPlace *place, time_t *date, Error *error) {
    if (!map_get(&place->plan->pins, INPUTS_PIN))
        return true;
    if (!rootfs_date_input(place->rootfs, date, error))
        return false;
    if (!*place->role)
        place->rootfs->input_time = *date;
    return true;
}

/* Under the cache keys of trialbox 0.1, the store may have a shallow clone in place of the whole
 * repo. So such a key is used only for the very layer that a run had. */
static bool find_first_snapshot(Plan *plan, const Digest *cache_key, Digest *layer) {
    return digest_parse(json_text(plan->recorded_cache_entries, cache_key->hex, ""), layer) &&
           store_has_layer(&plan->store, layer) &&
           store_cache_lookup(&plan->store, cache_key, layer);
}

/* A snapshot's tags and what it lacks are pinned beside its commit, since it is found again by all
 * three. */
typedef struct {
    Snapshot *snapshot;
    const char *name, *lacks_name, *tags_name;
} SnapshotOrder;

static void pin_snapshot(Plan *plan, const SnapshotOrder *order) {
    const RepoPin *pin = order->snapshot->pin;
    plan_find_pin(plan, order->name); /* so that a child reports the commit with its tags */
    if (pin->lacks.length || plan_find_pin(plan, order->lacks_name))
        plan_set_pin(plan, order->lacks_name, buffer_text(&pin->lacks));
    if (repo_keeps_tags(order->snapshot->repo))
        plan_set_pin(plan, order->tags_name, pin->tags.hex);
}

static bool make_snapshot(Plan *plan, void *context, Error *error) {
    const SnapshotOrder *order = context;
    if (!snapshot_make(&plan->store, order->snapshot, error))
        return false;
    pin_snapshot(plan, order);
    return true;
}

static bool find_or_make(const InputPlace *place, const Repo *repo, const char *name, RepoPin *pin,
                         Digest *layer, Error *error) {
    Plan *plan = place->plan;
    Digest choice = repo_first_identity(repo, &(RepoPin){});
    AUTO_FREE char *lacks_name = format_text("%s lacks #%.16s", name, choice.hex);
    const char *lacked = plan_find_pin(plan, lacks_name);
    buffer_add_text(&pin->lacks, lacked ? lacked : "");
    AUTO_FREE char *tags_name = format_text("%s tags #%.16s", name, choice.hex);
    const char *tags = plan_find_pin(plan, tags_name);
    bool has_tags = !repo_keeps_tags(repo) || (tags && digest_parse(tags, &pin->tags));
    AUTO(snapshot_free) Snapshot wanted = {.repo = repo, .pin = pin, .layer = layer};
    SnapshotOrder order = {&wanted, name, lacks_name, tags_name};
    if (!(*pin->commit && has_tags && repo_cache_lookup(&plan->store, repo, pin, layer))) {
        if (!plan_lane_is_free(plan, lacks_name, error) ||
            !find_commit(place, repo, name, pin, error))
            return false;
        if (!snapshot_find(&plan->store, &wanted))
            return plan_make(plan, &(Piece){lacks_name, lacks_name, make_snapshot, &order}, error);
    }
    pin_snapshot(plan, &order);
    return true;
}

static bool snapshot(const InputPlace *place, const Repo *repo, RepoPin *pin, struct Layer *layer,
                     Error *error) {
    Plan *plan = place->plan;
    AUTO_FREE char *url = url_without_secret(repo->url);
    AUTO_FREE char *name =
        format_text("%srepo:%s@%s", place->role, url, repo->ref ? repo->ref : "");
    const char *commit = plan_find_pin(plan, name);
    snprintf(pin->commit, sizeof pin->commit, "%s", commit ? commit : "");
    bool is_first = !map_get(&plan->pins, INPUTS_PIN);
    layer->identity = repo_first_identity(repo, pin);
    if (is_first && find_first_snapshot(plan, &layer->identity, &layer->name))
        return true;
    if (!find_or_make(place, repo, name, pin, &layer->name, error))
        return false;
    layer->identity = (is_first ? repo_first_identity : repo_identity)(repo, pin);
    if (pin->lacks.length)
        add_notice(plan, format_text("of %s, trials won't have %s", url, pin->lacks.data));
    return true;
}

/* Hidden files keep one time, and so one layer for all tasks, unless they could lie over something.
 * Those in the workspace get their time as they are copied in. */
static bool needs_date(const InputPlace *place, const Input *input, LayerKind kind) {
    return !*place->role || (kind != LAYER_WORK && input->at && *input->at == '/');
}

/* An input's repo replaces one that lies beneath it, whose commits may be later than its own. */
static bool replace_repos(const InputPlace *place, LayerKind kind, const Digest *layer,
                          Error *error) {
    return *place->role || !map_get(&place->plan->pins, INPUTS_PIN) ||
           (text_layers_write(&place->plan->store, &place->rootfs->layers, error) &&
            rootfs_remove_covered_repos(place->rootfs, kind, layer, error));
}

static bool add_repo(const InputPlace *place, const Input *input, Error *error) {
    AUTO_FREE char *path = path_join(place->anchor, input->at ? input->at : "");
    Repo repo = input->repo;
    struct Layer layer;
    repo.time = REPO_TIME;
    repo.drops_tags = inputs_are_earlier(&place->plan->pins);
    if (!(repo.at = (char *)rootfs_locate(place->rootfs, path, &layer.kind, error)) ||
        (!*place->role && !text_layers_write(&place->plan->store, &place->rootfs->layers, error)) ||
        (!*place->role && !rootfs_remove_image_git_dir(place->rootfs, path, error)) ||
        (needs_date(place, input, layer.kind) && !date_input(place, &repo.time, error)))
        return false;
    if (!*place->role)
        rootfs_offer_layers(place->rootfs, layer.kind, &repo);
    AUTO(repo_pin_free) RepoPin pin = {};
    if (!snapshot(place, &repo, &pin, &layer, error) ||
        !replace_repos(place, layer.kind, &layer.name, error))
        return false;
    for (size_t i = 0; i < pin.shared.count; i++)
        if (!replace_repos(place, layer.kind, &pin.shared.items[i].name, error))
            return false;
    rootfs_add_shared_layers(place->rootfs, &pin);
    layers_add_as(place->layers, &layer);
    return true;
}

static void group_free(Group *group) {
    free(group->parts);
    strings_free(&group->owned);
    buffer_free(&group->name);
    *group = (Group){};
}

/* Pinning reads the files that a sandbox starts with outside its workspace. */
static bool name_in_memory(const InputPlace *place, const Group *group, time_t date,
                           Digest *layer) {
    Plan *plan = place->plan;
    if (!plan->delays_texts || (!*place->role && group->kind != LAYER_WORK) ||
        !fixture_text_layer(&plan->store, group->parts, group->count, date, layer))
        return false;
    if (group->name.length)
        text_layer_keep(&plan->store, layer);
    return true;
}

static bool make_group(const InputPlace *place, Group *group, Digest *layer, Error *error) {
    Plan *plan = place->plan;
    time_t date = FIXTURE_TIME;
    if (group->needs_date && !date_input(place, &date, error))
        return false;
    if (group->name.length && date != FIXTURE_TIME)
        buffer_printf(&group->name, " dated %jd", (intmax_t)date);
    const char *pinned = group->name.length ? plan_find_pin(plan, group->name.data) : nullptr;
    if (pinned && digest_parse(pinned, layer) &&
        (text_layer_is_kept(&plan->store, layer) || store_has_layer(&plan->store, layer)))
        return true;
    AUTO_STRINGS pointers = {};
    if (!name_in_memory(place, group, date, layer) &&
        !fixture_layer(&plan->store, group->parts, group->count, date, layer, &pointers, error))
        return pinned ? fail_within(error, "your store has no sound copy of this fixture, and it "
                                           "can't be made again")
                      : false;
    if (pointers.count) {
        Buffer notice = {};
        buffer_add_text(&notice, "trials won't have the contents of ");
        lfs_name_files(&notice, &pointers);
        buffer_add_text(&notice, " (the fixtures hold only their Git LFS pointers)");
        add_notice(plan, buffer_take(&notice));
    }
    if (group->name.length)
        plan_set_pin(plan, group->name.data, layer->hex);
    return true;
}

static bool end_group(const InputPlace *place, Group *group, Error *error) {
    Digest layer;
    if (!group->count)
        return true;
    if (!make_group(place, group, &layer, error) ||
        (group->parts->kind > FIXTURE_FILE && !replace_repos(place, group->kind, &layer, error)))
        return fail_at(place->plan, group->last->written, error);
    layers_add(place->layers, group->kind, &layer);
    group_free(group);
    return true;
}

static bool fail_missing(const char *written, const char *path, Error *error) {
    error_set_errno(error, "%s", written);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS names = {};
    Suggestion suggestion = {.word = path_name(path)};
    Error cause = *error;
    folder_list(folder, &names, error);
    for (size_t i = 0; i < names.count; i++)
        suggestion_consider(&suggestion, names.items[i]);
    return fail(error, "%s%s", cause.text, suggestion_phrase(&suggestion).text);
}

/* What a path is decides how it is grouped, so that is pinned too: the path itself may be gone. */
static bool classify(const InputPlace *place, const Input *input, FixturePart *part, bool *small,
                     Error *error) {
    Plan *plan = place->plan;
    AUTO_FREE char *name = format_text("%sfixture:%s is", place->role, portable_path(input->path));
    struct stat status;
    if (!plan_find_pin(plan, name)) {
        if (stat(part->path, &status) < 0)
            return fail_missing(input->path, part->path, error);
        if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
            return fail(error, "%s is neither a file nor a folder", input->path);
        plan_set_pin(plan, name,
                     S_ISDIR(status.st_mode)              ? "a folder"
                     : status.st_size > (off_t)SMALL_FILE ? "a large file"
                                                          : "a file");
    }
    const char *what = plan_find_pin(plan, name);
    bool named_as_archive = input->at && !input->at_folder && path_is_archive(input->at);
    bool unpack = json_get(input->written, "unpack")
                      ? json_flag(input->written, "unpack")
                      : path_is_archive(input->path) && !named_as_archive;
    part->kind = same_text(what, "a folder") ? FIXTURE_FOLDER
                 : unpack                    ? FIXTURE_ARCHIVE
                                             : FIXTURE_FILE;
    *small = part->kind == FIXTURE_FILE && same_text(what, "a file");
    return true;
}

/* The fixture's absolute path in the sandbox. */
static char *destination(const InputPlace *place, const Input *input, const FixturePart *part) {
    AUTO_FREE char *at = path_join(place->anchor, input->at ? input->at : "");
    bool keeps_name =
        input->at ? part->kind == FIXTURE_FILE && input->at_folder : part->kind != FIXTURE_ARCHIVE;
    AUTO_FREE char *written = copy_text(keeps_name && input->path ? input->path : "");
    for (size_t end = strlen(written); end && written[end - 1] == '/';)
        written[--end] = '\0';
    const char *name = path_name(written);
    return path_join(at, same_text(name, ".") || same_text(name, "..") ? "" : name);
}

static void name_part(const InputPlace *place, Group *group, const Input *input, const char *path) {
    const Filter *filter = &input->repo.filter;
    Hasher hasher = hasher_new();
    for (const FixturePart *part = group->parts; part < group->parts + group->count; part++) {
        hasher_add_text(&hasher, part->at);
        hasher_add_number(&hasher, fixture_part_options(part));
        hasher_add_text(&hasher, part->path
                                     ? portable_path(part->path)
                                     : digest_of(buffer_text(part->text), part->text->length).hex);
    }
    hasher_add_strings(&hasher, &filter->include);
    hasher_add_strings(&hasher, &filter->exclude);
    buffer_resize(&group->name, 0);
    buffer_printf(&group->name, "%sfixture:%s at %s #%.16s", place->role,
                  input->path ? portable_path(input->path) : "text", path,
                  hasher_finish(&hasher).hex);
}

static bool add_fixture(const InputPlace *place, Group *group, const Input *input, Error *error) {
    const Script *script = &place->plan->script;
    AUTO_FREE char *source = input->path ? path_join(script->folder, input->path) : nullptr;
    FixturePart part = {.path = source,
                        .text = &input->text,
                        .filter = &input->repo.filter,
                        .executable = json_flag(input->written, "executable"),
                        .keeps_history = json_flag(input->written, "keep_history"),
                        .drops_tags = inputs_are_earlier(&place->plan->pins)};
    bool small = true;
    if (source)
        plan_watch(place->plan, "/", source);
    if (source && !classify(place, input, &part, &small, error))
        return fail_at(place->plan, input->written, error);
    AUTO_FREE char *path = destination(place, input, &part);
    LayerKind kind;
    const char *at = rootfs_locate(place->rootfs, path, &kind, error);
    if (!at || (!*at && part.kind <= FIXTURE_FILE &&
                !fail(error, "a file can't take the place of %s", path)))
        return fail_at(place->plan, input->written, error);
    if ((!small || kind != group->kind) && !end_group(place, group, error))
        return false;
    part.at = own(&group->owned, copy_text(at));
    part.path = source ? own(&group->owned, copy_text(source)) : nullptr;
    *APPEND(group->parts, group->count) = part;
    group->kind = kind;
    group->last = input;
    group->needs_date |= needs_date(place, input, kind);
    if (source || group->name.length)
        name_part(place, group, input, path);
    return small || end_group(place, group, error);
}

static Input read_input(const cJSON *written) {
    const char *at = json_text(written, "at", nullptr);
    Input input = {.written = written,
                   .repo = {.url = (char *)json_text(written, "url", nullptr),
                            .ref = (char *)json_text(written, "ref", nullptr),
                            .history = json_flag(written, "history"),
                            .filter = {json_strings(json_get(written, "include")),
                                       json_strings(json_get(written, "exclude"))}},
                   .path = json_text(written, "path", nullptr),
                   .at = at ? path_clean(at) : nullptr,
                   .at_folder = at && (!*at || at[strlen(at) - 1] == '/')};
    json_add_bytes(&input.text, json_text(written, "text", ""));
    return input;
}

static bool add_input(const InputPlace *place, Group *group, const Input *input, Error *error) {
    if (!input->repo.url)
        return add_fixture(place, group, input, error);
    return end_group(place, group, error) &&
           (add_repo(place, input, error) || fail_at(place->plan, input->written, error));
}

/* A group points into the inputs before it, so all are kept until the end. */
bool pin_inputs(const InputPlace *place, const cJSON *list, Error *error) {
    AUTO(group_free) Group group = {};
    AUTO_FREE Input *inputs = allocate((size_t)cJSON_GetArraySize(list) + 1, sizeof(Input));
    size_t count = 0;
    bool ok = true;
    JSON_EACH (written, list) {
        inputs[count] = read_input(written);
        ok = ok && add_input(place, &group, &inputs[count], error);
        count++;
    }
    ok = ok && end_group(place, &group, error);
    for (size_t i = 0; i < count; i++) {
        filter_free(&inputs[i].repo.filter);
        buffer_free(&inputs[i].text);
        free(inputs[i].at);
    }
    return ok;
}

static bool survey_input(Plan *plan, const cJSON *written, StringMap *seen, Error *error) {
    Repo repo = {.url = (char *)json_text(written, "url", nullptr),
                 .ref = (char *)json_text(written, "ref", nullptr)};
    const char *path = json_text(written, "path", "");
    if (!repo.url) {
        AUTO_FREE char *source = path_join(plan->script.folder, path);
        return !*path || access(source, F_OK) == 0 || fail_missing(path, source, error);
    }
    AUTO(repo_pin_free) RepoPin pin = {};
    AUTO_FREE char *name = format_text("%s@%s", repo.url, repo.ref ? repo.ref : "");
    return map_set_once(seen, name, strlen(name), "") ||
           repo_resolve(&plan->store, &repo, plan->script.folder, &pin, error);
}

bool survey_inputs(Plan *plan, const cJSON *inputs, StringMap *seen, Error *error) {
    JSON_EACH (written, inputs)
        if (!survey_input(plan, written, seen, error))
            return fail_at(plan, written, error);
    return true;
}
