/* RUN --mount. Nothing is really mounted, since that would take privilege. The command runs on a
 * copy of the image that has each mount's files at its target, and each target is then put back as
 * it was. So a write to a read-only mount is discarded, where Docker refuses it. */
#include "rootfs/dockerfile/plan.h"
#include "rootfs/image/users.h"
#include "util/files.h"
#include "util/text.h"

#define MOUNTS_MAX 100

/* Each option, the name that it is read under, and the types of mount that take it. */
static const struct {
    const char *name, *meaning, *types;
} option_kinds[] = {
    {"type", "type", nullptr},
    {"target", "target", nullptr},
    {"dst", "target", nullptr},
    {"destination", "target", nullptr},
    {"source", "source", nullptr},
    {"src", "source", nullptr},
    {"from", "from", " bind cache "},
    {"id", "id", nullptr},
    {"env", "env", " secret "},
    {"sharing", "sharing", " cache "},
    {"size", "size", " tmpfs "},
    {"mode", "mode", " cache secret ssh "},
    {"uid", "uid", " cache secret ssh "},
    {"gid", "gid", " cache secret ssh "},
    {"required", "required", " secret ssh "},
    {"ro", "ro", nullptr},
    {"readonly", "ro", nullptr},
    {"rw", "rw", nullptr},
    {"readwrite", "rw", nullptr},
};

static const char *option(const Strings *options, const char *name, const char *fallback) {
    const char *value = strings_get_variable(options, name);
    return value && *value ? value : fallback;
}

static bool read_option(char *value, Strings *options, Error *error) {
    char *name = strsep(&value, "=");
    make_lower(name);
    Suggestion suggestion = {.word = name};
    for (size_t i = 0; i < LENGTH(option_kinds); i++) {
        const char *meaning = option_kinds[i].meaning;
        suggestion_consider(&suggestion, option_kinds[i].name);
        if (!same_text(name, option_kinds[i].name))
            continue;
        bool is_switch = is_one_of(meaning, ARGV("ro", "rw", "required")), on = false;
        if (is_switch ? !parse_switch(value ? value : "", &on) : !value)
            return fail(error, "%s takes %s", name, is_switch ? "true or false" : "a value");
        if (value && same_text(name, "type"))
            make_lower(value);
        strings_set_variable(options, meaning, !is_switch ? value : on ? "true" : "");
        return true;
    }
    return fail(error, "there is no option \"%.50s\"%s", name, suggestion_phrase(&suggestion).text);
}

/* Gives NAME=VALUE for each option. A switch that is off has an empty value. */
static bool read_options(char *text, Strings *options, Error *error) {
    while (text)
        if (!read_option(strsep(&text, ","), options, error))
            return false;
    const char *type = option(options, "type", "bind");
    if (!is_one_of(type, ARGV("bind", "cache", "tmpfs", "secret", "ssh")))
        return fail(error, "type=%.50s is not supported", type);
    AUTO_FREE char *word = format_text(" %s ", type);
    for (size_t i = 0; i < LENGTH(option_kinds); i++)
        if (option_kinds[i].types && option(options, option_kinds[i].name, nullptr) &&
            !strstr(option_kinds[i].types, word))
            return fail(error, "type=%s takes no %s", type, option_kinds[i].name);
    return true;
}

/* A build is given no secret and no ssh agent. As in Docker, such a mount is then left out. */
static bool plan_secret(const Strings *options, Step *step, Error *error) {
    const char *variable = option(options, "env", nullptr);
    if (variable)
        strings_set_variable(&step->variables, variable, "");
    return !option(options, "required", nullptr) ||
           fail(error, "type=%s is required here, and a build has no secrets and no ssh agent",
                option(options, "type", ""));
}

/* With no owner or mode, anyone may write it: under Docker, an earlier RUN could have seen to that.
 */
static bool plan_empty_folder(const Strings *options, Mount *mount, Error *error) {
    uint64_t uid, gid;
    const char *mode = option(options, "mode", nullptr);
    if (!parse_count(option(options, "uid", "0"), &uid) || uid >= IMAGE_ID_COUNT ||
        !parse_count(option(options, "gid", "0"), &gid) || gid >= IMAGE_ID_COUNT)
        return fail(error, "uid and gid take a number below 65536");
    mount->folder = (Overrides){(int32_t)uid, (int32_t)gid, uid || gid ? 0755 : 01777};
    return !mode || mode_parse_octal(mode, &mount->folder.mode) ||
           fail(error, "mode takes an octal number such as 755");
}

/* A mount's source is a path, in which no character is a wildcard. */
static char *as_pattern(const char *path) {
    Buffer pattern = {};
    for (const char *c = path; *c; c++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    return buffer_take(&pattern);
}

static const Node *find_source(Build *build, const Mount *mount, Error *error) {
    AUTO_MATCHES matches = {};
    AUTO_FREE char *pattern = as_pattern(mount->source);
    if (!build_match(build, mount->from, pattern, &matches, error))
        return nullptr;
    return matches.count ? matches.items[0].node
                         : fail_as(nullptr, error, "there is no %.200s", mount->source);
}

static bool hash_mount(Build *build, Step *step, const Mount *mount, Hasher *hasher, Error *error) {
    hasher_add_text(hasher, mount->target);
    hasher_add_text(hasher, mount->source ? mount->source : "");
    hasher_add_text(hasher, mount->from ? mount->from->key.hex : "");
    hasher_add(hasher, &mount->folder, sizeof mount->folder);
    if (mount->from || !mount->source)
        return true;
    const Node *files = find_source(build, mount, error);
    step->bytes += files ? node_size(files, 1) : 0;
    return files && node_hash(files, hasher, error);
}

bool mount_plan(const InstructionScope *scope, const char *flag, Step *step, Hasher *hasher,
                Error *error) {
    AUTO_FREE char *text = scope_expand(scope, flag, error);
    AUTO_STRINGS options = {};
    if (!text || !read_options(text, &options, error))
        return false;
    const char *type = option(&options, "type", "bind"), *from = option(&options, "from", nullptr);
    const char *target = option(&options, "target", nullptr);
    const char *source = option(&options, "source", "/");
    if (same_text(type, "secret") || same_text(type, "ssh"))
        return plan_secret(&options, step, error);
    if (!target)
        return fail(error, "it needs a target");
    if (strlen(target) > IMAGE_PATH_MAX || strlen(source) > IMAGE_PATH_MAX)
        return fail(error, "the path is too long");
    if (step->mount_count == MOUNTS_MAX)
        return fail(error, "a command may have %d mounts", MOUNTS_MAX);
    Mount *mount = APPEND(step->mounts, step->mount_count);
    mount->target = image_path_from(step->folder, target);
    mount->source = from || same_text(type, "bind") ? copy_text(source) : nullptr;
    if (!mount->target[1])
        return fail(error, "it can't cover /");
    return plan_empty_folder(&options, mount, error) &&
           (!from || (mount->from = plan_source(scope->build, scope->stage, from, error))) &&
           hash_mount(scope->build, step, mount, hasher, error);
}

static bool read_link(void *memtree, const char *path, char target[PATH_MAX]) {
    const Node *node = memtree_find(memtree, path, false);
    return node && node->kind == ENTRY_LINK && snprintf(target, PATH_MAX, "%s", node->data) > 0;
}

static bool put_files(Build *build, const Mount *mount, const char *place, MemTree *memtree,
                      Error *error) {
    const Node *files = mount->source ? find_source(build, mount, error) : nullptr;
    Node *old = memtree_find(memtree, place, false);
    if (mount->source && !files)
        return false;
    if (!place[1])
        return fail(error, "it leads to /");
    /* The sandbox's own mounts would hide the files. */
    if (files &&
        (path_within(place, "/dev") || path_within(place, "/proc") || path_within(place, "/sys")))
        return fail(error, "files can't be mounted in /dev, /proc or /sys");
    bool is_folder = !files || files->kind == ENTRY_FOLDER;
    if (old && (old->kind == ENTRY_FOLDER) != is_folder)
        return fail(error, "a %s can't cover a %s", is_folder ? "folder" : "file",
                    is_folder ? "file" : "folder");
    if (old)
        node_remove(old);
    AUTO_FREE char *above = path_parent(place);
    Node *parent = memtree_make_folder(memtree, above, nullptr, error);
    AUTO_MEMTREE empty = memtree_empty(build->store);
    return parent && memtree_merge(memtree, parent, path_name(place), files ? files : empty.root,
                                   files ? &NO_OVERRIDES : &mount->folder, error);
}

/* So that a mount comes after any that it lies in. */
static int compare_targets(const void *a, const void *b) {
    return strcmp(((const Mount *)a)->target, ((const Mount *)b)->target);
}

bool mounts_attach(Build *build, Step *step, MemTree *memtree, Error *error) {
    qsort(step->mounts, step->mount_count, sizeof(Mount), compare_targets);
    for (size_t i = 0; i < step->mount_count; i++) {
        Mount *mount = &step->mounts[i];
        mount->place = path_resolve_with(read_link, memtree, mount->target);
        if (!put_files(build, mount, mount->place, memtree, error))
            return fail_within(error, "--mount at %.200s", mount->target);
    }
    return true;
}

/* The folder at an absolute path, unless a link leads there. */
static Node *find_plain_folder(MemTree *memtree, const char *path) {
    Node *node = memtree_find(memtree, path, false);
    AUTO_FREE char *found = node && node->kind == ENTRY_FOLDER ? node_path(node) : nullptr;
    return found && same_text(found, path + 1) ? node : nullptr;
}

static void remove_made_folders(Node *folder, MemTree *before) {
    while (folder->parent && !folder->children) {
        AUTO_FREE char *path = node_path(folder);
        Node *above = folder->parent;
        if (memtree_find(before, path, false))
            return;
        node_remove(folder);
        folder = above;
    }
}

static bool detach(const Mount *mount, MemTree *memtree, MemTree *before, Error *error) {
    AUTO_FREE char *above = path_parent(mount->place);
    const char *name = path_name(mount->place);
    Node *parent = find_plain_folder(memtree, above);
    /* If it was renamed, the mount's files went with it, and would stay in the image. */
    if (!parent)
        return !mount->source ||
               fail(error, "the command moved or removed %.200s, which holds a mount", above);
    const Node *old = memtree_find(before, mount->place, false);
    if (node_child(parent, name))
        node_remove(node_child(parent, name));
    if (old)
        return memtree_merge(memtree, parent, name, old, &NO_OVERRIDES, error);
    remove_made_folders(parent, before);
    return true;
}

static bool lies_in_another(const Step *step, const Mount *mount) {
    for (size_t i = 0; i < step->mount_count; i++) {
        const Mount *other = &step->mounts[i];
        const char *rest = path_within(mount->place, other->place);
        if (rest && (*rest || other < mount))
            return true;
    }
    return false;
}

bool mounts_detach(const Step *step, MemTree *memtree, MemTree *before, Error *error) {
    for (size_t i = 0; i < step->mount_count; i++)
        if (!lies_in_another(step, &step->mounts[i]) &&
            !detach(&step->mounts[i], memtree, before, error))
            return false;
    return true;
}
