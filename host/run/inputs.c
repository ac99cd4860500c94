#include "run/trial.h"
#include "run/turn_fixtures.h"

#include <time.h>

typedef struct {
    const char *path;
    uint64_t end; /* of its part of the archive */
} CopiedInput;

struct InputSink {
    Trial *trial;
    Collecting collecting;
    uint64_t size_max;
    CopiedInput *copied;
    size_t count;
};

InputSink *inputs_sink_new(Trial *trial) {
    InputSink *sink = allocate(1, sizeof *sink);
    uint64_t disk =
        limits_of(json_get(json_get(trial->verifier, "environment"), "limits")).of[DISK];
    *sink = (InputSink){trial, changes_plan_copy(trial, &trial->inputs), .size_max = disk};
    return sink;
}

void inputs_sink_free(InputSink **sink) {
    free((*sink)->copied);
    free(*sink);
}

bool inputs_copy(InputSink *sink, Sandbox *sandbox, const char *path, const Strings *exclude,
                 Error *error) {
    const uint64_t *length = &sink->trial->inputs.length;
    if (!sandbox_copy_tree(sandbox, path, exclude, less_by(sink->size_max, *length),
                           changes_keep_piece, &sink->collecting, error))
        return false;
    *APPEND(sink->copied, sink->count) = (CopiedInput){path + 1, *length};
    return true;
}

/* No sandbox may speak for the inputs of another. */
static bool is_in_order(const CopiedInput *input, const ExactChange *change) {
    return path_within(change->path, input->path) && !change->origin;
}

bool inputs_finish(InputSink *sink, Error *error) {
    const ExactChanges *inputs = &sink->trial->inputs;
    const CopiedInput *input = sink->copied;
    if (!changes_finish_copy(&sink->collecting, error))
        return false;
    for (const ExactChange *item = inputs->items; item < inputs->items + inputs->count; item++) {
        while (item->data > input->end && input + 1 < sink->copied + sink->count)
            input++;
        if (!is_in_order(input, item) || inputs->count > CHANGES_COUNT_MAX)
            return fail(error, "/%s has too many files, or is damaged", input->path);
        if (item->kind == ENTRY_OMITTED)
            return fail(error, "/%.200s is too deep, or is past the verifier's disk limit of %s",
                        item->path, format_size(sink->size_max).text);
    }
    return turn_fixtures_correct(sink->trial, &sink->collecting, PART_INPUTS, error) &&
           (!sink->collecting.given_up ||
            fail(error, "the store has no room for them, and they are over the memory limit"));
}

void inputs_give_up(Trial *trial, const Error *error) {
    if (error->code == ERROR_MACHINE)
        trial_fail(trial, error);
    changes_discard(&trial->inputs);
    row_note_limit(trial, "inputs");
    free(trial->inputs_failure);
    trial->inputs_failure = format_text("can't copy the inputs: %s", error->text);
}

bool inputs_read_record(Trial *trial, Error *error) {
    return !(trial->inputs.file = files_open_to_read(trial, FILE_INPUTS)) ||
           changes_list_on_thread(&trial->inputs, error) ||
           fail_within(error, "the trial's inputs");
}

/* They are the plan's, and so stay while the trial has its verifier's layers in place of its own.
 */
static const Strings *paths_of(const Trial *trial) {
    return &trial->run->plan->starts[json_count(trial->spec, "start")].inputs;
}

/* The number of the first input that has this path, or their count. */
static size_t find_input(const Strings *paths, const char *path) {
    size_t i = 0;
    while (i < paths->count && !path_within(path, paths->items[i] + 1))
        i++;
    return i;
}

/* A target may climb only at its start, over real folders. Later, ".." could follow another link.
 */
bool inputs_link_is_external(const Trial *owner, const ExactChange *link) {
    const Strings *paths = paths_of(owner);
    size_t number = find_input(paths, link->path);
    AUTO_BUFFER text = {};
    if (link->kind != ENTRY_LINK)
        return false;
    if (number == paths->count || !link->size || link->size >= PATH_MAX ||
        !changes_read_part(&owner->inputs, link->data, link->size, &text, IGNORED))
        return true;
    const char *target = text.data;
    AUTO_FREE char *folder = format_text("/%s", link->path);
    for (bool climbs = true; climbs;) {
        *strrchr(folder, '/') = '\0';
        climbs = *folder && (starts_with(target, "../") || same_text(target, ".."));
        target += climbs ? 2 + strspn(target + 2, "/") : 0;
    }
    AUTO_FREE char *joined =
        *target == '/' ? copy_text(target) : format_text("%s/%s", folder, target);
    AUTO_FREE char *clean = path_clean(joined);
    return !clean || find_input(paths, clean + 1) == paths->count;
}

typedef struct {
    const Trial *trial;
    const ChosenChanges *selection;
    const Strings *paths;
    Strings places; /* of each input in the verifier's sandbox */
} Sending;

/* The extractor follows no link, so those of the verifier's own image are followed here. */
static void find_places(Sending *sending) {
    AUTO(sandbox_view_free) SandboxView view = copy_in_view_start(sending->trial);
    for (size_t i = 0; i < sending->paths->count; i++) {
        AUTO_FREE char *parent = path_parent(sending->paths->items[i]);
        AUTO_FREE char *real = sandbox_view_resolve(&view, parent);
        strings_take(&sending->places, path_join(real, path_name(sending->paths->items[i])));
    }
}

static bool is_chosen(const ChosenChanges *selection, size_t i) {
    return !selection->workspace || selection->workspace[i] || selection->outside[i] ||
           selection->owner->inputs.items[i].ignored;
}

/* Makes a change that is not chosen what stood there before. False if nothing is to be sent. */
static bool choose_version(const Sending *sending, size_t i, size_t input, ExactChange *change) {
    const cJSON *given =
        cJSON_GetArrayItem(json_get(sending->trial->verifier, "inputs"), (int)input);
    if (is_chosen(sending->selection, i))
        return change->kind != ENTRY_DELETED &&
               !(cJSON_IsFalse(json_get(given, "external_links")) &&
                 inputs_link_is_external(sending->selection->owner, change));
    EntryKind kind = change->old_kind == ENTRY_OLD_FILE   ? ENTRY_FILE
                     : change->old_kind == ENTRY_OLD_LINK ? ENTRY_LINK
                                                          : 0;
    /* It must be newer than what the agent built from its own version. */
    *change = (ExactChange){.kind = kind,
                            .stored_as = kind,
                            .mode = change->old_mode,
                            .time = ((uint64_t)time(nullptr) + 1) * 1000000000,
                            .size = change->old_size,
                            .data = change->old_data,
                            .first_name = sending->selection->owner->inputs.count + i};
    return kind;
}

/* An input that the trial never had leaves the verifier's own file in place. */
static bool send_inputs(FILE *stream, void *context, Error *error) {
    Sending *sending = context;
    const ExactChanges *inputs = &sending->selection->owner->inputs;
    AUTO_FREE const char **passed = allocate(2 * inputs->count + 1, sizeof *passed);
    AUTO_FREE bool *emptied = allocate(sending->paths->count, sizeof *emptied);
    AUTO_STRINGS sent = {};
    find_places(sending);
    for (size_t i = 0; i < inputs->count; i++) {
        ExactChange change = inputs->items[i];
        size_t input = find_input(sending->paths, change.path);
        if (input == sending->paths->count)
            continue;
        char *place = sending->places.items[input] + 1;
        if (!emptied[input])
            changes_send_bare(ENTRY_DELETED, &(ExactChange){.path = place}, stream);
        emptied[input] = true;
        const char *rest = change.path + strlen(sending->paths->items[input] + 1);
        if (!choose_version(sending, i, input, &change))
            continue;
        strings_take(&sent, change.path = format_text("%s%s", place, rest));
        if (!entry_path_is_valid(change.path) || strlen(change.path) >= PATH_MAX)
            return fail(error, "a path is too long");
        if (!changes_send(inputs, &change, passed, stream, error))
            return false;
    }
    return true;
}

bool inputs_apply(Trial *trial, const ChosenChanges *selection, Error *error) {
    Sending sending = {trial, selection, .paths = paths_of(trial)};
    bool sent = !selection->owner->inputs.count ||
                sandbox_extract(trial->sandbox, "/", true, send_inputs, &sending, error);
    strings_free(&sending.places);
    return sent || fail_within(error, "can't put the inputs in place");
}
