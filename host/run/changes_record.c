/* The record of a trial's changes to its workspace. */
#include "run/trial.h"
#include "util/files.h"

#define PIECE (256 * KIB)

static bool counts_as_file(const ExactChange *change) {
    bool is_file =
        change->old_kind || (change->kind != ENTRY_FOLDER && change->kind != ENTRY_DELETED);
    return is_file && !path_within(change->path, ".git") && !strstr(change->path, "/.git/");
}

bool changes_record(Trial *trial, Error *error) {
    const ExactChanges *changes = &trial->changes;
    for (uint64_t start = 0; start < changes->length; start += PIECE) {
        AUTO_BUFFER piece = {};
        if (!changes_read_part(changes, start, smaller(PIECE, changes->length - start), &piece,
                               error))
            return false;
        files_add(trial, FILE_CHANGES, piece.data, piece.length);
    }
    uint64_t files = 0;
    for (size_t i = 0; i < changes->count; i++) {
        files += counts_as_file(&changes->items[i]);
        if (changes->items[i].kind == ENTRY_OMITTED)
            row_note_limit(trial, "changes");
    }
    json_set_number(trial->row, "changed_files", (double)files);
    return true;
}
