#include "results/diff/patch.h"

#include "results/diff/changes.h"
#include "results/diff/git_blob.h"
#include "util/text.h"

#define BINARY_PROBE 8000
#define SHORT_NAME 7

static bool needs_escape(unsigned char c) {
    return c < ' ' || c >= 0x7f || c == '"' || c == '\\';
}

static void add_path(Buffer *out, const char *prefix, const char *path) {
    static const char special[] = "\a\b\t\n\v\f\r\"\\", letters[] = "abtnvfr\"\\";
    const char *quote = "";
    for (const char *c = path; *c; c++)
        quote = needs_escape((unsigned char)*c) ? "\"" : quote;
    buffer_printf(out, "%s%s", quote, prefix);
    for (const char *c = path; *c; c++) {
        const char *known = strchr(special, *c);
        if (known)
            buffer_printf(out, "\\%c", letters[known - special]);
        else if (needs_escape((unsigned char)*c))
            buffer_printf(out, "\\%03o", (unsigned char)*c);
        else
            buffer_add_char(out, *c);
    }
    buffer_add_text(out, quote);
}

static void add_label(Buffer *out, const char *before, const char *prefix, const Version *version) {
    buffer_add_text(out, before);
    add_path(out, version->mode ? prefix : "", version->mode ? version->path : "/dev/null");
}

/* As in git, a tab follows a name that has spaces, to show where it ends. */
static void add_label_line(Buffer *out, const char *before, const char *prefix,
                           const Version *version) {
    add_label(out, before, prefix, version);
    buffer_add_text(out, version->mode && strchr(version->path, ' ') ? "\t\n" : "\n");
}

static void add_header(Buffer *out, const Version *old, const Version *now, unsigned similarity) {
    buffer_add_text(out, "diff --git ");
    add_path(out, "a/", old->path);
    buffer_add_char(out, ' ');
    add_path(out, "b/", now->path);
    if (!old->mode || !now->mode)
        buffer_printf(out, "\n%s file mode %06o", now->mode ? "new" : "deleted",
                      old->mode | now->mode);
    else if (old->mode != now->mode)
        buffer_printf(out, "\nold mode %06o\nnew mode %06o", old->mode, now->mode);
    if (similarity) {
        buffer_printf(out, "\nsimilarity index %u%%", similarity);
        add_label(out, "\nrename from ", "", old);
        add_label(out, "\nrename to ", "", now);
    }
    buffer_add_char(out, '\n');
}

static Bytes contents_of(const Version *version) {
    return version->mode ? version->contents : (Bytes){"", 0};
}

static bool is_utf8_text(Bytes contents) {
    return utf8_valid_length(contents.data, contents.length) == contents.length;
}

static bool is_binary(const Patch *patch, Bytes contents) {
    return contents.length > PATCH_TEXT_MAX || (patch->only_utf8 && !is_utf8_text(contents)) ||
           memchr(contents.data, '\0', smaller(contents.length, BINARY_PROBE));
}

static void add_index(Buffer *out, const Version *old, const Version *now, int digits) {
    static const BlobName none = {"0000000000000000000000000000000000000000"};
    BlobName from = old->mode ? git_blob_name(old->contents) : none;
    BlobName to = now->mode ? git_blob_name(now->contents) : none;
    buffer_printf(out, "index %.*s..%.*s", digits, from.hex, digits, to.hex);
    buffer_printf(out, old->mode == now->mode ? " %06o\n" : "\n", old->mode);
}

static void add_pair(Patch *patch, const Version *old, const Version *now, unsigned similarity) {
    Buffer *out = &patch->text;
    Bytes before = contents_of(old), after = contents_of(now);
    bool same = before.length == after.length && memcmp(before.data, after.data, after.length) == 0;
    bool binary = is_binary(patch, before) || is_binary(patch, after);
    if (same && old->mode == now->mode && !similarity)
        return;
    add_header(out, old, now, similarity);
    if (!same || !old->mode || !now->mode)
        add_index(out, old, now, binary && patch->with_binaries ? 40 : SHORT_NAME);
    if (same)
        return;
    if (!binary) {
        add_label_line(out, "--- ", "a/", old);
        add_label_line(out, "+++ ", "b/", now);
        line_diff(out, before, after);
    } else if (patch->with_binaries) {
        buffer_add_text(out, "GIT binary patch\n");
        git_blob_add_literal(out, after);
        git_blob_add_literal(out, before);
    } else {
        add_label(out, "Binary files ", "a/", old);
        add_label(out, " and ", "b/", now);
        buffer_add_text(out, " differ\n");
    }
}

static void add_change(Patch *patch, const Change *change) {
    const Version *old = &change->old, *now = &change->now, none = {.path = now->path};
    if (old->mode && now->mode && (old->mode == MODE_LINK) != (now->mode == MODE_LINK)) {
        add_pair(patch, old, &none, 0);
        add_pair(patch, &none, now, 0);
    } else {
        add_pair(patch, old, now, change->similarity);
    }
}

bool patch_make(const TrialFolder *folder, Patch *patch, Error *error) {
    AUTO_FCLOSE FILE *file = nullptr;
    AUTO(changes_free) Changes changes = {};
    uint64_t size;
    if (!trial_file_open(folder, "changes", &file, &size, error))
        return false;
    if (!changes_read(file, size, &changes, error))
        return fail_within(error, "%s/changes", folder->path);
    changes_find_renames(&changes);
    patch->ignored_count = changes.ignored_count;
    for (size_t i = 0; i < changes.count; i++) {
        if (changes.items[i].left_out)
            strings_add(&patch->left_out, changes.items[i].now.path);
        else if (!patch->size_wanted || patch->text.length <= patch->size_wanted)
            add_change(patch, &changes.items[i]);
    }
    return true;
}

void patch_free(Patch *patch) {
    buffer_free(&patch->text);
    strings_free(&patch->left_out);
}
