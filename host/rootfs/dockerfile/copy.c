/* Planning and executing COPY and ADD. */
#include "rootfs/dockerfile/plan.h"
#include "rootfs/dockerfile/words.h"
#include "rootfs/image/import.h"
#include "rootfs/image/users.h"
#include "util/files.h"

#include <fnmatch.h>

#define SOURCES_MAX 1000

static bool plan_mode(const InstructionScope *scope, Step *step, Error *error) {
    AUTO_FREE char *text = nullptr;
    if (!scope_flag(scope, "chmod", &text, error))
        return false;
    if (text && (!*text || strlen(text) > 5 || text[strspn(text, "01234567")]))
        return fail(error, "--chmod=%.50s is not supported: give an octal mode such as 755", text);
    step->mode = text ? (int32_t)strtol(text, nullptr, 8) & 07777 : -1;
    return true;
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

static bool plan_source_files(Context *context, const char *source, Step *step, Hasher *hasher,
                              Error *error) {
    AUTO_MATCHES matches = {};
    if (step->unpacks && !fnmatch("@(*://*|git@*:*)", source, FNM_EXTMATCH))
        return fail(error, "a URL or git repo is not supported (%.200s); fetch it with RUN",
                    source);
    if (!context_match(context, source, &matches, error))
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
    Step *step = scope_add_step(scope, STEP_COPY);
    step->unpacks = same_text(scope->instruction->keyword, "ADD");
    step->inline_files = memtree_empty(build->store);
    Hasher hasher = hasher_new();
    if (!scope_flag(scope, "from", &from, error) ||
        !scope_flag(scope, "chown", &step->user, error) || !plan_mode(scope, step, error) ||
        !plan_words(scope, step, error) ||
        (from && !(step->from = plan_source(build, scope->stage, from, error))) ||
        !node_hash(step->inline_files.root, &hasher, error))
        return false;
    for (size_t i = 0; !from && i < step->words.count; i++)
        if (!plan_source_files(&build->context, step->words.items[i], step, &hasher, error))
            return false;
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

static bool copy_one(Copying *copying, const Node *node, const char *name, Error *error) {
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

static bool copy_match(Copying *copying, const struct Match *match, Error *error) {
    Build *build = copying->build;
    bool may_unpack = copying->step->unpacks && match->node->kind == ENTRY_FILE;
    AUTO_CLOSE int fd = may_unpack ? node_open(match->node, error) : -1;
    if (may_unpack && fd < 0)
        return false;
    if (fd < 0 || !is_tar_archive(fd))
        return copy_one(copying, match->node, match->name, error);
    MemTree *files = APPEND(build->unpacked, build->unpacked_count);
    *files = memtree_empty(build->store);
    return (memtree_unpack(files, fd, nullptr, error) &&
            copy_one(copying, files->root, "", error)) ||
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

bool copy_step(Build *build, Step *step, MemTree *memtree, Error *error) {
    Copying copying = {.build = build, .step = step, .memtree = memtree};
    Stage *from = step->from;
    if (!find_owner(step, memtree, &copying.overrides, error) ||
        (from && !from->files.root &&
         !memtree_load(build->store, &from->image, &from->files, error)))
        return false;
    for (size_t i = 0; i < step->words.count; i++) {
        AUTO_MATCHES matches = {};
        const char *source = step->words.items[i];
        if (!(from ? memtree_match(&from->files, source, &matches, error)
                   : context_match(&build->context, source, &matches, error)))
            return false;
        for (size_t j = 0; j < matches.count; j++)
            if (!copy_match(&copying, &matches.items[j], error))
                return false;
    }
    AUTO_NODES texts = node_children(step->inline_files.root);
    for (size_t i = 0; i < texts.count; i++)
        if (!copy_one(&copying, texts.items[i], texts.items[i]->name, error))
            return false;
    return true;
}
