/* Passing a trial's changes on, or some of them: to a verifier's sandbox, or to the record. */
#include "run/trial.h"
#include "util/glob.h"

#define PIECE (256 * KIB)

static void describe_as(EntryKind kind, const ExactChange *change, Entry *entry) {
    entry_describe(entry, kind, change->path, &(struct stat){.st_mode = change->mode});
    entry->time = change->time;
    entry->ignored = change->ignored;
}

const char *changes_describe(const ExactChange *change, const char **passed, Entry *entry) {
    bool has_data = change->kind == ENTRY_FILE && !change->origin;
    const char *first = has_data ? passed[change->first_name] : nullptr;
    const char *other = first ? first : change->origin;
    describe_as(first ? ENTRY_HARD_LINK : change->stored_as, change, entry);
    entry->size = other ? strlen(other) : change->size;
    if (has_data && !first)
        passed[change->first_name] = change->path;
    return other;
}

typedef struct {
    const ExactChanges *changes;
    const bool *chosen;
    Filter touched; /* the paths whose times the verifier may have */
} Sending;

bool changes_send(const ExactChanges *changes, const ExactChange *change, const char **passed,
                  FILE *stream, Error *error) {
    Entry entry;
    const char *other = changes_describe(change, passed, &entry);
    entry_write(stream, TREE_CHANGES, &entry);
    fputs(other ? other : "", stream);
    for (uint64_t done = 0; !other && done < entry.size; done += PIECE) {
        AUTO_BUFFER piece = {};
        if (!changes_read_part(changes, change->data + done, smaller(PIECE, entry.size - done),
                               &piece, error))
            return false;
        fwrite(piece.data, piece.length, 1, stream);
    }
    return !ferror(stream) || fail_errno(error, "can't write");
}

void changes_send_bare(EntryKind kind, const ExactChange *change, FILE *stream) {
    Entry entry;
    describe_as(kind, change, &entry);
    entry_write(stream, TREE_CHANGES, &entry);
}

/* In the order that sandbox/init/apply_changes.h asks for. */
static bool send_changes(FILE *stream, void *context, Error *error) {
    const Sending *sending = context;
    const ExactChanges *changes = sending->changes;
    const ExactChange *items = changes->items;
    AUTO_FREE const char **passed = allocate(changes->count + 1, sizeof *passed);
    for (size_t i = 0; i < changes->count; i++)
        if (sending->chosen[i] && items[i].stored_as == ENTRY_RENAMED_FOLDER &&
            !changes_send(changes, &items[i], passed, stream, error))
            return false;
    for (size_t i = 0; i < changes->count; i++) {
        if (!sending->chosen[i] || items[i].kind == ENTRY_OMITTED)
            continue;
        if (items[i].kind == ENTRY_FOLDER)
            changes_send_bare(ENTRY_FOLDER, &items[i], stream);
        else if (!changes_send(changes, &items[i], passed, stream, error))
            return false;
    }
    for (size_t i = 0; i < changes->count; i++)
        if (sending->chosen[i] && items[i].kind == ENTRY_FOLDER)
            changes_send_bare(ENTRY_TIME, &items[i], stream);
    /* A file that is put back must be newer than what the agent built from its own version. */
    uint64_t latest = 0;
    for (size_t i = 0; i < changes->count; i++)
        latest = larger(latest, items[i].time);
    for (size_t i = 0; i < changes->count; i++)
        if (!sending->chosen[i] && items[i].old_kind)
            changes_send_bare(ENTRY_TIME, &(ExactChange){.path = items[i].path, .time = latest + 1},
                              stream);
    for (size_t i = 0; i < changes->touched_count; i++)
        if (filter_keeps(&sending->touched, changes->touched[i].path))
            changes_send_bare(ENTRY_TIME, &changes->touched[i], stream);
    return true;
}

static bool apply(Trial *trial, const char *folder, Sending *sending, Error *error) {
    return !sending->chosen || !(sending->changes->count + sending->changes->touched_count) ||
           sandbox_extract(trial->sandbox, folder, false, send_changes, sending, error) ||
           fail_within(error, "can't apply the changes");
}

bool changes_apply(Trial *trial, const ChosenChanges *selection, Error *error) {
    const Trial *owner = selection->owner;
    AUTO_STRINGS restored = json_strings(json_get(trial->verifier, "restore"));
    AUTO(filter_free)
    Filter touched = {json_strings(json_get(trial->verifier, "changes")),
                      json_strings(json_get(trial->verifier, "protect"))};
    strings_add_all(&touched.exclude, &restored);
    /* The rest of a turn's fixtures are put back, with a new time. */
    for (size_t i = 0; selection->workspace && i < owner->changes.count; i++)
        if (owner->changes.items[i].of_start)
            selection->workspace[i] = filter_keeps(&touched, owner->changes.items[i].path);
    return apply(trial, trial->layout->workspace,
                 &(Sending){&owner->changes, selection->workspace, touched}, error) &&
           apply(trial, "/", &(Sending){&owner->outside, selection->outside, {}}, error);
}
