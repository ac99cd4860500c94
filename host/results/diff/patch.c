#include "results/diff/patch.h"

#include "results/diff/git_blob.h"
#include "util/text.h"

#define BINARY_PROBE 8000
#define SHORT_NAME 7

/* The length of the character at `c` if it may stand as it is, or else 0. Like git, an exact patch
 * keeps to ASCII. */
static size_t plain_length(const Patch *patch, const char *c) {
    uint32_t code = (unsigned char)*c;
    size_t length = code < 0x80 ? 1 : utf8_decode(c, strnlen(c, 4), &code);
    bool is_plain = length && code >= ' ' && !is_control(code) && code != '"' && code != '\\';
    return is_plain && (length == 1 || !patch->with_binaries) ? length : 0;
}

static void add_path(Patch *patch, const char *prefix, const char *path) {
    static const char special[] = "\a\b\t\n\v\f\r\"\\", letters[] = "abtnvfr\"\\";
    Buffer *out = &patch->text;
    const char *c = path;
    for (size_t length; *c && (length = plain_length(patch, c));)
        c += length;
    const char *quote = *c ? "\"" : "";
    buffer_printf(out, "%s%s", quote, prefix);
    for (size_t length; *path; path += length ? length : 1) {
        const char *known = strchr(special, *path);
        if ((length = plain_length(patch, path)))
            buffer_add(out, path, length);
        else if (known)
            buffer_printf(out, "\\%c", letters[known - special]);
        else
            buffer_printf(out, "\\%03o", (unsigned char)*path);
    }
    buffer_add_text(out, quote);
}

static void add_label(Patch *patch, const char *before, const char *prefix,
                      const Version *version) {
    buffer_add_text(&patch->text, before);
    add_path(patch, version->mode ? prefix : "", version->mode ? version->path : "/dev/null");
}

/* As in git, a tab follows a name that has spaces, to show where it ends. */
static void add_label_line(Patch *patch, const char *before, const char *prefix,
                           const Version *version) {
    add_label(patch, before, prefix, version);
    buffer_add_text(&patch->text, version->mode && strchr(version->path, ' ') ? "\t\n" : "\n");
}

static void add_header(Patch *patch, const Version *old, const Version *now, unsigned similarity) {
    Buffer *out = &patch->text;
    buffer_add_text(out, "diff --git ");
    add_path(patch, "a/", old->path);
    buffer_add_char(out, ' ');
    add_path(patch, "b/", now->path);
    if (!old->mode || !now->mode)
        buffer_printf(out, "\n%s file mode %06o", now->mode ? "new" : "deleted",
                      old->mode | now->mode);
    else if (old->mode != now->mode)
        buffer_printf(out, "\nold mode %06o\nnew mode %06o", old->mode, now->mode);
    if (similarity) {
        buffer_printf(out, "\nsimilarity index %u%%", similarity);
        add_label(patch, "\nrename from ", "", old);
        add_label(patch, "\nrename to ", "", now);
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
    add_header(patch, old, now, similarity);
    if (!same || !old->mode || !now->mode)
        add_index(out, old, now, binary && patch->with_binaries ? 40 : SHORT_NAME);
    if (same)
        return;
    if (!binary) {
        add_label_line(patch, "--- ", "a/", old);
        add_label_line(patch, "+++ ", "b/", now);
        line_diff(out, before, after);
    } else if (patch->with_binaries) {
        buffer_add_text(out, "GIT binary patch\n");
        git_blob_add_literal(out, after);
        git_blob_add_literal(out, before);
    } else {
        add_label(patch, "Binary files ", "a/", old);
        add_label(patch, " and ", "b/", now);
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

bool patch_advance(Patch *patch) {
    Changes *changes = &patch->changes;
    buffer_resize(&patch->text, 0);
    while (patch->next < changes->count &&
           (!patch->size_wanted || patch->text.length <= patch->size_wanted)) {
        const Change *change = &changes->items[patch->next++];
        if (!change->left_out)
            add_change(patch, change);
        changes_note_read(changes, change);
    }
    return patch->text.length;
}

bool patch_make(const TrialFolder *folder, Patch *patch, Error *error) {
    AUTO_FCLOSE FILE *file = nullptr;
    Changes *changes = &patch->changes;
    uint64_t size;
    if (!trial_file_open(folder, "changes", &file, &size, error))
        return false;
    if (!changes_read(file, size, changes, error))
        return fail_within(error, "%s/changes", folder->path);
    changes_find_renames(changes);
    patch->ignored_count = changes->ignored_count;
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].left_out)
            strings_add(&patch->left_out, changes->items[i].now.path);
    patch_advance(patch);
    return true;
}

void patch_free(Patch *patch) {
    buffer_free(&patch->text);
    strings_free(&patch->left_out);
    changes_free(&patch->changes);
    patch->changes = (Changes){};
}
