/* The files in a trial's folder. Each is made when it first gets something. */
#include "util/files.h"
#include "results/run_folder.h"
#include "run/trial.h"
#include "util/redact.h"

#include <errno.h>

static const char *const names[FILE_COUNT] = {"stdout", "stderr",   "steps.jsonl", "changes",
                                              "answer", "verifier", "prompt"};

static char *path_of(const Trial *trial, TrialFile file) {
    AUTO_FREE char *name = file == FILE_VERIFIER
                               ? verifier_file_name(json_number(trial->row, "grade", 1))
                               : copy_text(names[file]);
    return run_folder_trial_path(trial->run->writer.folder, trial->id, name);
}

static void break_run(Trial *trial, TrialFile file) {
    Error error;
    error_set_errno(&error, "can't write %s of %s in %s", names[file], trial->id,
                    trial->run->writer.folder);
    run_break(trial->run, &error);
}

static FILE *open_to_write(Trial *trial, TrialFile file) {
    Error ignored;
    char *path = path_of(trial, file);
    if (!trial->paths.count) {
        strings_take(&trial->paths, path_parent(path));
        folder_make_all(trial->paths.items[0], 0777, &ignored);
    }
    strings_take(&trial->paths, path);
    return fopen(path, "we");
}

static void write_out(Trial *trial, TrialFile file, const char *data, size_t length) {
    if (!length || trial->run->broken)
        return;
    if (!trial->files[file])
        trial->files[file] = open_to_write(trial, file);
    if (!trial->files[file] || fwrite(data, length, 1, trial->files[file]) != 1)
        break_run(trial, file);
}

static void release_held(Trial *trial, TrialFile file, size_t keep) {
    Buffer *held = &trial->held_back[file];
    write_out(trial, file, held->data, held->length - keep);
    if (keep)
        buffer_drop_front(held, held->length - keep);
    else
        buffer_free(held);
}

void files_add(Trial *trial, TrialFile file, const char *data, size_t length) {
    const Strings *redactions = &trial->run->redactions;
    Buffer *held = &trial->held_back[file];
    trial->written[file] += length;
    if (!redactions->count || !length) {
        write_out(trial, file, data, length);
        return;
    }
    buffer_add(held, data, length);
    redact_bytes(redactions, held->data, held->length);
    release_held(trial, file, redact_open_end(redactions, held->data, held->length));
}

/* Init sends the start of a stream up to the limit, and then its last bytes. */
void files_add_output(Trial *trial, TrialFile file, const char *data, size_t length) {
    static const char cut[] = "\n[trialbox: output reached its limit here; only its end follows]\n";
    uint64_t limit = trial->environment.output_max, written = trial->written[file];
    size_t head = written < limit ? smaller(length, limit - written) : 0;
    files_add(trial, file, data, head);
    if (head == length)
        return;
    if (written <= limit)
        files_add(trial, file, cut, strlen(cut));
    if (file != FILE_VERIFIER)
        row_note_limit(trial, "output");
    files_add(trial, file, data + head,
              smaller(length - head, limit + strlen(cut) + OUTPUT_TAIL - trial->written[file]));
}

void files_flush(Trial *trial, TrialFile file) {
    release_held(trial, file, 0);
    if (trial->files[file] && fflush(trial->files[file]) != 0)
        break_run(trial, file);
}

FILE *files_open_to_read(Trial *trial, TrialFile file) {
    AUTO_FREE char *path = path_of(trial, file);
    files_flush(trial, file);
    FILE *stream = fopen(path, "re");
    if (!stream && errno != ENOENT) {
        Error error;
        error_set_errno(&error, "%s", path);
        run_break(trial->run, &error);
    }
    return stream;
}

void files_discard(Trial *trial, TrialFile file) {
    AUTO_FREE char *path = path_of(trial, file);
    buffer_free(&trial->held_back[file]);
    close_file(&trial->files[file]);
    unlink(path);
}

void files_close(Trial *trial) {
    for (TrialFile file = 0; file < FILE_COUNT; file++) {
        release_held(trial, file, 0);
        if (trial->files[file] && fclose(trial->files[file]) != 0)
            break_run(trial, file);
        trial->files[file] = NULL;
    }
}

void files_remove(const Trial *trial) {
    AUTO_FREE char *path = run_folder_trial_path(trial->run->writer.folder, trial->id, "");
    Error error;
    if (!remove_tree(AT_FDCWD, path, &error))
        run_break(trial->run, &error);
}
