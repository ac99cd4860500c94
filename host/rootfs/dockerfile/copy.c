/* Planning and executing COPY and ADD. */
#include "rootfs/dockerfile/ignore.h"
#include "rootfs/dockerfile/plan.h"
#include "rootfs/dockerfile/words.h"
#include "rootfs/image/import.h"
#include "rootfs/image/sha256.h"
#include "rootfs/image/users.h"
#include "rootfs/inputs/repo.h"
#include "util/files.h"

#define SOURCES_MAX 1000

static bool plan_mode(const InstructionScope *scope, Step *step, Error *error) {
    AUTO_FREE char *text = nullptr;
    if (!scope_flag(scope, "chmod", &text, error))
        return false;
    if (!text || mode_parse_octal(text, &step->mode))
        return true;
    step->symbolic_mode = copy_text(text);
    return mode_apply_symbolic(text, false, &(uint32_t){}) ||
           fail(error, "--chmod=%.50s is not a mode such as 755 or u+x", text);
}

static bool plan_flags(const InstructionScope *scope, Step *step, Error *error) {
    const Strings *flags = &scope->instruction->flags;
    for (size_t i = 0; i < flags->count; i++) {
        if (!starts_with(flags->items[i], "exclude="))
            continue;
        AUTO_FREE char *rule = scope_expand(scope, flags->items[i] + strlen("exclude="), error);
        if (!rule)
            return false;
        ignore_add_rule(&step->excluded, rule);
    }
    step->unpacks = same_text(scope->instruction->keyword, "ADD");
    return scope_flag(scope, "chown", &step->user, error) && plan_mode(scope, step, error) &&
           scope_switch(scope, "parents", &step->keeps_parents, error) &&
           scope_switch(scope, "unpack", &step->unpacks, error) &&
           scope_switch(scope, "unpack", &step->unpacks_downloads, error);
}

/* Adds nothing for a step that has none of these flags. */
static void hash_flags(const Step *step, Hasher *hasher) {
    if (!step->symbolic_mode && !step->excluded.count && !step->keeps_parents &&
        !step->unpacks_downloads)
        return;
    hasher_add_text(hasher, step->symbolic_mode ? step->symbolic_mode : "");
    hasher_add_strings(hasher, &step->excluded);
    hasher_add_number(hasher, step->keeps_parents);
    hasher_add_number(hasher, step->unpacks_downloads);
}

static bool plan_heredoc(const InstructionScope *scope, const Heredoc *heredoc, Step *step,
                         Error *error) {
    const char *body = buffer_text(&heredoc->body);
    AUTO_FREE char *text = heredoc->quoted
                               ? copy_text(body)
                               : expand(&(Expander){&scope->variables, '\\', true}, body, error);
    AUTO_FREE char *path = image_path_from("/", heredoc->name);
    if (!path[1] || strchr(path + 1, '/'))
        return fail(error, "%.100s can't name a file", heredoc->name);
    return text && memtree_add_text(&step->inline_files, path + 1, text, strlen(text), 0644, error);
}

static bool check_source(const InstructionScope *scope, const char *source, Error *error) {
    AUTO_FREE char *shown = is_url(source) ? url_without_secret(source) : copy_text(source);
    if (is_git_url(source))
        return fail(error, "a git repo is not supported (%.200s); clone it with RUN", shown);
    return !is_url(source) || same_text(scope->instruction->keyword, "ADD") ||
           fail(error, "it takes no URL (%.200s), but ADD does", shown);
}

static bool check_checksum(const Step *step, const char *checksum, Error *error) {
    if (step->words.count != 1 || !is_url(step->words.items[0]))
        return fail(error, "--checksum needs one URL, and no other source");
    return (starts_with(checksum, SHA256_PREFIX) &&
            digest_parse(checksum + strlen(SHA256_PREFIX), &(Digest){})) ||
           fail(error, "--checksum takes " SHA256_PREFIX " and 64 hexadecimal digits");
}

static bool plan_url(Build *build, const char *url, const char *checksum, Step *step,
                     Hasher *hasher, Error *error) {
    Download *download = APPEND(step->downloads, step->download_count);
    return download_plan(build, url, checksum, download, error) &&
           (!download->file || node_hash(download->file, hasher, error));
}

static bool plan_source_files(Build *build, const char *source, Step *step, Hasher *hasher,
                              Error *error) {
    AUTO_MATCHES matches = {};
    if (!copy_find_files(build, step, source, &matches, error))
        return false;
    hasher_add_number(hasher, matches.count);
    for (size_t i = 0; i < matches.count; i++) {
        hasher_add_text(hasher, matches.items[i].name);
        step->bytes += node_size(matches.items[i].node, 1);
        if (!node_hash(matches.items[i].node, hasher, error))
            return false;
    }
    return true;
}

/* Expands the sources, heredocs and destination into the step. */
static bool plan_words(const InstructionScope *scope, Step *step, Error *error) {
    const Instruction *instruction = scope->instruction;
    AUTO_FREE char *text = copy_text(instruction->text);
    AUTO_STRINGS words = {};
    for (size_t i = 0; i < instruction->heredoc_count; i++) {
        const Heredoc *heredoc = &instruction->heredocs[i];
        char *place = strstr(text, heredoc->word);
        if (place)
            memset(place, ' ', strlen(heredoc->word));
        if (!plan_heredoc(scope, heredoc, step, error))
            return false;
    }
    if (instruction->is_list)
        strings_add_all(&words, &instruction->list);
    else
        split_words(text, scope->build->file.escape, &words);
    if (!words.count || words.count + instruction->heredoc_count < 2 || words.count > SOURCES_MAX)
        return fail(error, "it takes 1 to %d sources, and a destination", SOURCES_MAX - 1);
    Expander expander = {&scope->variables, scope->build->file.escape, instruction->is_list};
    const char *workdir = scope->stage->config.workdir;
    for (size_t i = 0; i < words.count; i++) {
        AUTO_FREE char *word = expand(&expander, words.items[i], error);
        if (!word || strlen(word) > IMAGE_PATH_MAX)
            return word && fail(error, "%.100s…: the path is too long", word);
        if (i + 1 < words.count) {
            strings_add(&step->words, word);
            if (!check_source(scope, word, error))
                return false;
        } else {
            step->folder = image_path_from(workdir ? workdir : "/", word);
            step->into_folder = !*path_name(word) || same_text(path_name(word), ".");
        }
    }
    return true;
}

bool copy_plan(const InstructionScope *scope, Error *error) {
    Build *build = scope->build;
    AUTO_FREE char *from = nullptr;
    AUTO_FREE char *checksum = nullptr;
    Step *step = scope_add_step(scope, STEP_COPY);
    step->inline_files = memtree_empty(build->store);
    Hasher hasher = hasher_new();
    if (!scope_flag(scope, "from", &from, error) ||
        !scope_flag(scope, "checksum", &checksum, error) || !plan_flags(scope, step, error) ||
        !plan_words(scope, step, error) || (checksum && !check_checksum(step, checksum, error)) ||
        (from && !(step->from = plan_source(build, scope->stage, from, error))) ||
        !node_hash(step->inline_files.root, &hasher, error))
        return false;
    for (size_t i = 0; !from && i < step->words.count; i++) {
        const char *source = step->words.items[i];
        if (!(is_url(source) ? plan_url(build, source, checksum, step, &hasher, error)
                             : plan_source_files(build, source, step, &hasher, error)))
            return false;
    }
    hash_flags(step, &hasher);
    scope_finish_step(scope, step, &hasher);
    return true;
}

typedef struct {
    Build *build;
    const Step *step;
    MemTree *memtree;
    Overrides overrides;
    size_t placed; /* files that took the destination's own name */
} Copying;

/* Folders that it makes belong to the owner of the copies. */
static Node *make_folder(const Copying *copying, const char *path, Error *error) {
    const Overrides *overrides = &copying->overrides;
    Node like = {.uid = (uint32_t)overrides->uid, .gid = (uint32_t)overrides->gid};
    return memtree_make_folder(copying->memtree, path, overrides->uid < 0 ? nullptr : &like, error);
}

static bool place(Copying *copying, const Node *node, const char *name, Error *error) {
    const Step *step = copying->step;
    const Node *there = memtree_find(copying->memtree, step->folder, true);
    bool into =
        node->kind == ENTRY_FOLDER || step->into_folder || (there && there->kind == ENTRY_FOLDER);
    if (!into && copying->placed++)
        return fail(error, "with several files, the destination must end with /");
    /* A link at the destination is followed. */
    AUTO_FREE char *path = there && !into ? node_path(there) : copy_text(step->folder);
    AUTO_FREE char *parent = path_parent(path);
    Node *folder = make_folder(copying, into ? path : parent, error);
    if (node->kind == ENTRY_FOLDER)
        return folder &&
               memtree_merge_children(copying->memtree, folder, node, &copying->overrides, error);
    return folder && memtree_merge(copying->memtree, folder, into ? name : path_name(path), node,
                                   &copying->overrides, error);
}

static void change_modes(Node *node, const char *symbolic) {
    AUTO_NODES children = node_children(node);
    if (node->kind != ENTRY_LINK)
        mode_apply_symbolic(symbolic, node->kind == ENTRY_FOLDER, &node->mode);
    for (size_t i = 0; i < children.count; i++)
        change_modes(children.items[i], symbolic);
}

static bool copy_one(Copying *copying, const Node *node, const char *name, Error *error) {
    const char *symbolic = copying->step->symbolic_mode;
    if (!symbolic)
        return place(copying, node, name, error);
    /* Later steps may copy the same source, so its modes stay as they are. */
    AUTO_MEMTREE changed = memtree_empty(copying->build->store);
    if (!memtree_merge(&changed, changed.root, "copy", node, &NO_OVERRIDES, error))
        return false;
    change_modes(changed.root, symbolic);
    return place(copying, node_child(changed.root, "copy"), name, error);
}

static bool copy_match(Copying *copying, const struct Match *match, bool unpacks, Error *error) {
    Build *build = copying->build;
    bool may_unpack = unpacks && match->node->kind == ENTRY_FILE;
    AUTO_CLOSE int fd = may_unpack ? node_open(match->node, error) : -1;
    if (may_unpack && fd < 0)
        return false;
    if (fd < 0 || !is_tar_archive(fd))
        return copy_one(copying, match->node, match->name, error);
    MemTree *files = APPEND(build->unpacked, build->unpacked_count);
    *files = memtree_empty(build->store);
    return (memtree_unpack(files, fd, error) && copy_one(copying, files->root, "", error)) ||
           fail_within(error, "%s", match->name);
}

/* As in Docker, --chown=NUMBER with no group sets the gid to that number too. */
static bool find_owner(const Step *step, MemTree *memtree, Overrides *overrides, Error *error) {
    ImageUser user;
    uint64_t number;
    *overrides = (Overrides){-1, -1, step->mode};
    if (!step->user)
        return true;
    if (!memtree_find_user(memtree, step->user, &user, error))
        return false;
    overrides->uid = (int32_t)user.uid;
    overrides->gid = (int32_t)(parse_count(step->user, &number) ? user.uid : user.gid);
    return true;
}

static bool copy_files(Copying *copying, const char *source, Error *error) {
    AUTO_MATCHES matches = {};
    if (!copy_find_files(copying->build, copying->step, source, &matches, error))
        return false;
    for (size_t i = 0; i < matches.count; i++)
        if (!copy_match(copying, &matches.items[i], copying->step->unpacks, error))
            return false;
    return true;
}

static bool copy_download(Copying *copying, const Download *download, Error *error) {
    struct Match match = {download->file, download->name};
    return copy_match(copying, &match, copying->step->unpacks_downloads, error);
}

bool copy_step(Build *build, Step *step, MemTree *memtree, Error *error) {
    Copying copying = {.build = build, .step = step, .memtree = memtree};
    if (!find_owner(step, memtree, &copying.overrides, error))
        return false;
    for (size_t i = 0, urls = 0; i < step->words.count; i++) {
        const char *source = step->words.items[i];
        if (!(is_url(source) ? copy_download(&copying, &step->downloads[urls++], error)
                             : copy_files(&copying, source, error)))
            return false;
    }
    AUTO_NODES texts = node_children(step->inline_files.root);
    for (size_t i = 0; i < texts.count; i++)
        if (!copy_one(&copying, texts.items[i], texts.items[i]->name, error))
            return false;
    return true;
}
