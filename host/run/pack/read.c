#include "plan/pack_mark.h"
#include "results/run_folder.h"
#include "run/lock.h"
#include "run/pack/pack.h"
#include "util/files.h"

#define LINE_MAX_LENGTH 128
#define READ_SIZE (64 << 10)

static bool read_line(FILE *in, char line[LINE_MAX_LENGTH], Error *error) {
    if (!fgets(line, LINE_MAX_LENGTH, in) || feof(in))
        return fail(error, "it is cut short");
    return strchr(line, '\n') || fail(error, "it is damaged");
}

static bool read_format(FILE *in, Error *error) {
    char line[LINE_MAX_LENGTH];
    uint64_t format;
    if (!read_line(in, line, error) || !starts_with(line, PACK_MARK))
        return fail(error, "it is neither a run's folder nor a pack");
    *strchrnul(line, '\n') = '\0';
    if (!parse_count(line + strlen(PACK_MARK), &format) || !format)
        return fail(error, "it is damaged");
    return format == PACK_FORMAT ||
           fail(error, "it has format %s, which needs a newer trialbox", line + strlen(PACK_MARK));
}

/* The line is "KIND DIGEST SIZE". Memory grows only with what really arrives. */
static bool read_part(FILE *in, char *line, const char *folder, Error *error) {
    const char *kind = strsep(&line, " "), *name = strsep(&line, " "),
               *size_text = strsep(&line, "\n");
    AUTO_BUFFER text = {};
    Digest digest;
    uint64_t size;
    if (!size_text || !digest_parse(name, &digest) || !parse_count(size_text, &size) ||
        size > SOURCE_SIZE_MAX || (!same_text(kind, "plan") && !same_text(kind, "source")))
        return fail(error, "it is damaged");
    for (size_t count; (count = smaller(size - text.length, READ_SIZE));) {
        if (fread(buffer_reserve(&text, count), count, 1, in) != 1)
            return fail(error, "it is cut short");
        buffer_resize(&text, text.length + count);
    }
    if (!same_text(digest_of(text.data, text.length).hex, digest.hex))
        return fail(error, "it is damaged: a %s does not give its digest", kind);
    AUTO_FREE char *path = same_text(kind, "plan")
                               ? path_join(folder, "run.json")
                               : format_text("%s/sources/%s", folder, digest.hex);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return (fd >= 0 && write_all(fd, text.data, text.length)) ||
           fail_errno(error, "can't write %s", path);
}

cJSON *pack_read_head(FILE *in, const char *folder, Error *error) {
    AUTO_FREE char *sources = path_join(folder, "sources");
    char line[LINE_MAX_LENGTH];
    if (!read_format(in, error) || !folder_make_all(sources, 0700, error))
        return nullptr;
    for (;;) {
        if (!read_line(in, line, error))
            return nullptr;
        if (same_text(line, PACK_LAYERS_LINE))
            break;
        if (!read_part(in, line, folder, error))
            return nullptr;
    }
    cJSON *recorded = run_folder_read_plan(folder, error);
    if (recorded && !lock_check(recorded, error))
        json_free(&recorded);
    Digest keys;
    if (digest_parse(json_text(recorded, PACKED_TASKS, ""), &keys)) {
        AUTO_FREE char *from = path_join(sources, keys.hex), *to = path_join(folder, "tasks.jsonl");
        if (link(from, to) < 0 && !fail_errno(error, "it is damaged: it lacks its tasks' keys"))
            json_free(&recorded);
    }
    return recorded;
}
