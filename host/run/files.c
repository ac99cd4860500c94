/* The files in a trial's folder. Each is made when it first gets something. What it gets collects
 * in memory and is written on a thread, for most trials all at once at their end. */
#include "util/files.h"
#include "results/attempts.h"
#include "results/run_folder.h"
#include "run/trial.h"
#include "util/blocking.h"
#include "util/redact.h"

#include <assert.h>

#define UNWRITTEN_MAX (256 * KIB)

static const char *const names[FILE_COUNT] = {"stdout",  "stderr",       "steps.jsonl", "changes",
                                              "answer",  "verifier",     "prompt",      "inputs",
                                              "outside", "replies.jsonl"};

static bool holds_changes(TrialFile file) {
    return file == FILE_CHANGES || file == FILE_INPUTS || file == FILE_OUTSIDE;
}

static char *path_of(const Trial *trial, TrialFile file) {
    AUTO_FREE char *name = file == FILE_VERIFIER
                               ? verifier_file_name(json_number(trial->row, "grade", 1))
                               : copy_text(names[file]);
    return run_folder_trial_path(trial->run->writer.folder, trial->id, name);
}

static void use_disk(Run *run, BlockingWork work, void *context) {
    Error error;
    if (!blocking_run(work, context, &error))
        run_break(run, &error);
}

typedef struct {
    Trial *trial;
    size_t lengths[FILE_COUNT]; /* how much to write of what each file has collected */
    char *paths[FILE_COUNT];
    const char *new_folder;
} Writing;

static bool write_files(void *context, Error *error) {
    const Writing *writing = context;
    Trial *trial = writing->trial;
    if (writing->new_folder)
        folder_make_all(writing->new_folder, 0777, error);
    for (TrialFile file = 0; file < FILE_COUNT; file++) {
        if (!writing->lengths[file])
            continue;
        int flags = O_WRONLY | O_CLOEXEC | (trial->created[file] ? O_APPEND : O_CREAT | O_TRUNC);
        int fd = open(writing->paths[file], flags, 0666);
        bool written =
            fd >= 0 && write_all(fd, trial->unwritten[file].data, writing->lengths[file]);
        if (fd < 0 || close(fd) < 0 || !written)
            return fail_errno(error, "can't write %s of %s in %s", names[file], trial->id,
                              trial->run->writer.folder);
    }
    return true;
}

const char *files_note_path(Trial *trial, const char *path) {
    bool is_first = !trial->paths.count;
    if (is_first)
        strings_take(&trial->paths, path_parent(path));
    strings_add(&trial->paths, path);
    return is_first ? trial->paths.items[0] : nullptr;
}

/* Writes out the files from `first` to `last`. With `more_to_come`, an end that may be the start of
 * a secret stays in memory. The changes come masked, as only parts of them may be. */
static void write_out(Trial *trial, TrialFile first, TrialFile last, bool more_to_come) {
    assert(trial->fiber == fiber_current());
    const Strings *redactions = &trial->run->redactions;
    Writing writing = {.trial = trial};
    bool any = false;
    for (TrialFile file = first; file <= last; file++) {
        Buffer *data = &trial->unwritten[file];
        bool masks = !holds_changes(file);
        redact_bytes(redactions, data->data, masks ? data->length : 0);
        size_t held =
            masks && more_to_come ? redact_open_end(redactions, data->data, data->length) : 0;
        if (!(writing.lengths[file] = data->length - held))
            continue;
        any = true;
        writing.paths[file] = path_of(trial, file);
        const char *folder =
            trial->created[file] ? nullptr : files_note_path(trial, writing.paths[file]);
        writing.new_folder = folder ? folder : writing.new_folder;
    }
    if (any && !trial->run->broken)
        use_disk(trial->run, write_files, &writing);
    for (TrialFile file = first; file <= last; file++) {
        trial->created[file] |= writing.lengths[file] > 0;
        buffer_drop_front(&trial->unwritten[file], writing.lengths[file]);
        free(writing.paths[file]);
    }
}

void files_add(Trial *trial, TrialFile file, const char *data, size_t length) {
    if (!trial_is_recorded(trial))
        return;
    /* As shells and Go, and as Python, tell of a child that the signal has killed. */
    for (const char *const *sign = ARGV("ad system call", "Signals.SIGSYS: 31"); *sign; sign++)
        if (file != FILE_PROMPT && !holds_changes(file) && length &&
            memmem(data, length, *sign, strlen(*sign)))
            row_note_foreign_abi(trial);
    trial->written[file] += length;
    buffer_add(&trial->unwritten[file], data, length);
    if (trial->unwritten[file].length >= UNWRITTEN_MAX)
        write_out(trial, file, file, true);
}

typedef struct {
    const char *path, *new_folder;
    FileWriter write;
    void *context;
} Filling;

static bool fill_file(void *context, Error *error) {
    const Filling *filling = context;
    if (filling->new_folder)
        folder_make_all(filling->new_folder, 0777, error);
    FILE *out = fopen(filling->path, "we");
    if (out && !filling->write(out, filling->context, error)) {
        fclose(out);
        return false;
    }
    bool written = out && !ferror(out);
    return (out && fclose(out) == 0 && written) ||
           fail_errno(error, "can't write %s", filling->path);
}

void files_fill(Trial *trial, TrialFile file, FileWriter write, void *context) {
    AUTO_FREE char *path = path_of(trial, file);
    use_disk(trial->run, fill_file, &(Filling){path, files_note_path(trial, path), write, context});
}

/* Init sends the start of a stream up to the limit, and then its last bytes. */
void files_add_output(Trial *trial, TrialFile file, const char *data, size_t length) {
    static const char cut[] = "\n[trialbox: output reached its limit here; only its end follows]\n";
    uint64_t limit = trial->output_max, written = trial->written[file];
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
    if (trial->unwritten[FILE_PROMPT].length) /* so that `show --follow` has it before any step */
        write_out(trial, FILE_PROMPT, FILE_PROMPT, false);
    write_out(trial, file, file, false);
}

typedef struct {
    const char *path;
    FILE *stream;
} Opening;

static bool open_to_read(void *context, Error *error) {
    Opening *opening = context;
    return (opening->stream = fopen(opening->path, "re")) || errno == ENOENT ||
           fail_errno(error, "%s", opening->path);
}

FILE *files_open_to_read(Trial *trial, TrialFile file) {
    AUTO_FREE char *path = path_of(trial, file);
    Opening opening = {path, nullptr};
    use_disk(trial->run, open_to_read, &opening);
    return opening.stream;
}

void files_close(Trial *trial) {
    write_out(trial, 0, FILE_COUNT - 1, false);
    for (TrialFile file = 0; file < FILE_COUNT; file++)
        buffer_free(&trial->unwritten[file]);
}

typedef struct {
    const Trial *trial;
    const cJSON *row;
} Attempt;

static bool keep_attempt(void *context, Error *error) {
    const Attempt *attempt = context;
    const char *folder = attempt->trial->run->writer.folder, *id = attempt->trial->id;
    AUTO_FREE char *files = format_text("%s/trials/%s", folder, id);
    return attempt_keep(folder, id, files, attempt->row, error);
}

void files_keep_attempt(const Trial *trial, const cJSON *row) {
    if (trial_is_recorded(trial))
        use_disk(trial->run, keep_attempt, &(Attempt){trial, row});
}

static bool enclose_attempts(void *context, Error *error) {
    const Trial *trial = context;
    return attempts_enclose(trial->run->writer.folder, trial->id, error);
}

void files_enclose_attempts(const Trial *trial) {
    if (trial->run->writer.is_shard)
        use_disk(trial->run, enclose_attempts, (void *)trial);
}
