/* Planning and executing RUN. */
#include "rootfs/builder.h"
#include "rootfs/dockerfile/plan.h"

/* Runs a heredoc that starts with #!, from standard input. Under /dev it stays out of the image. */
#define RUN_INPUT                                                                                  \
    "cat >/dev/shm/script && chmod +x /dev/shm/script && exec /dev/shm/script </dev/null"

/* The value of one of a mount's options, or nullptr. The caller frees it. */
static char *mount_option(const char *options, const char *name) {
    AUTO_FREE char *copy = copy_text(options);
    for (char *rest = copy; rest;) {
        char *value = strsep(&rest, ",");
        if (same_text(strsep(&value, "="), name))
            return copy_text(value ? value : "");
    }
    return nullptr;
}

static bool check_mount(const char *options, Error *error) {
    AUTO_FREE char *type = mount_option(options, "type");
    AUTO_FREE char *from = mount_option(options, "from");
    if (!type || (!same_text(type, "cache") && !same_text(type, "tmpfs")))
        return fail(error, "--mount=type=%.50s is not supported", type ? type : "bind");
    return !from || fail(error, "--mount with from= is not supported");
}

bool run_check(const Instruction *instruction, Error *error) {
    for (size_t i = 0; i < instruction->flags.count; i++) {
        const char *flag = instruction->flags.items[i];
        if (starts_with(flag, "mount=") && !check_mount(flag + strlen("mount="), error))
            return false;
        if (starts_with(flag, "network=") && !same_text(flag, "network=none") &&
            !same_text(flag, "network=default"))
            return fail(error, "--%.50s is not supported", flag);
    }
    return !instruction->is_list || instruction->list.count || fail(error, "the list is empty");
}

/* What is written to a cache or tmpfs mount stays out of the image. Unlike in Docker, a cache is
 * empty at each RUN. */
static bool plan_mount(const InstructionScope *scope, const char *flag, Step *step, Error *error) {
    AUTO_FREE char *options = scope_expand(scope, flag, error);
    const char *names[] = {"target", "dst", "destination"};
    for (size_t i = 0; options && i < LENGTH(names); i++) {
        AUTO_FREE char *target = mount_option(options, names[i]);
        if (target) {
            strings_take(&step->discarded, image_path_from(step->folder, target));
            return true;
        }
    }
    return options && fail(error, "--mount needs a target");
}

static void plan_command(const Instruction *instruction, const Strings *shell, Step *step) {
    const Heredoc *heredocs = instruction->heredocs;
    bool is_script =
        instruction->heredoc_count == 1 && same_text(heredocs->word, instruction->text);
    if (instruction->is_list) {
        strings_add_all(&step->words, &instruction->list);
        return;
    }
    bool is_program = is_script && starts_with(buffer_text(&heredocs->body), "#!");
    if (shell->count && !is_program)
        strings_add_all(&step->words, shell);
    else
        strings_add_each(&step->words, ARGV("/bin/sh", "-c"));
    Buffer command = {};
    buffer_add_text(is_program ? &step->input : &command,
                    is_script ? buffer_text(&heredocs->body) : instruction->text);
    for (size_t i = 0; !is_script && i < instruction->heredoc_count; i++)
        buffer_printf(&command, "\n%s%s", buffer_text(&heredocs[i].body), heredocs[i].name);
    buffer_add_text(&command, is_program ? RUN_INPUT : "");
    strings_take(&step->words, buffer_take(&command));
}

bool run_plan(const InstructionScope *scope, Error *error) {
    const ImageConfig *config = &scope->stage->config;
    const Strings *flags = &scope->instruction->flags;
    Step *step = scope_add_step(scope, STEP_RUN);
    step->folder = copy_text(config->workdir ? config->workdir : "/");
    step->user = config->user ? copy_text(config->user) : nullptr;
    step->offline = strings_contain(flags, "network=none") || !scope->build->source->allow.count;
    strings_add_all(&step->variables, &scope->variables);
    plan_command(scope->instruction, &config->shell, step);
    for (size_t i = 0; i < flags->count; i++)
        if (starts_with(flags->items[i], "mount=") &&
            !plan_mount(scope, flags->items[i] + strlen("mount="), step, error))
            return false;
    Hasher hasher = hasher_new();
    scope_finish_step(scope, step, &hasher);
    return true;
}

/* Gives each mount an empty folder that anyone may write. */
static bool clear_mounts(const Step *step, MemTree *memtree, Error *error) {
    for (size_t i = 0; i < step->discarded.count; i++) {
        Node *folder = memtree_make_folder(memtree, step->discarded.items[i], nullptr, error);
        if (!folder || !folder->parent)
            return folder ? fail(error, "--mount can't cover /") : fail_within(error, "--mount");
        node_clear(folder);
        folder->mode = 01777;
    }
    return true;
}

/* Puts back what the image had at a mount, and takes away the folders that were made for it. */
static bool unmount(MemTree *memtree, MemTree *before, const char *target, Error *error) {
    Node *node = memtree_find(memtree, target, true);
    const Node *old = memtree_find(before, target, true);
    if (!node || !node->parent || node->kind != ENTRY_FOLDER)
        return true;
    node_clear(node);
    if (old)
        return memtree_put(memtree, node->parent, node->name, old, error) &&
               memtree_merge_children(memtree, node, old, &NO_OVERRIDES, error);
    while (node->parent && !node->children) {
        AUTO_FREE char *path = node_path(node);
        Node *above = node->parent;
        if (memtree_find(before, path, false))
            break;
        node_remove(node);
        node = above;
    }
    return true;
}

static bool run_with_mounts(Build *build, const Step *step, const Builder *builder,
                            const Image *image, MemTree *memtree, Error *error) {
    AUTO_MEMTREE cleared = {};
    AUTO_MEMTREE before = {};
    AUTO_IMAGE mounted = {};
    if (!memtree_load(build->store, image, &cleared, error) ||
        !clear_mounts(step, &cleared, error) ||
        !memtree_finalize(&cleared, nullptr, &mounted, error) ||
        !clear_mounts(step, memtree, error) ||
        !change_in_builder(&mounted, builder, build->deadline, memtree, error) ||
        !memtree_load(build->store, image, &before, error))
        return false;
    for (size_t i = step->discarded.count; i-- > 0;)
        if (!unmount(memtree, &before, step->discarded.items[i], error))
            return false;
    return true;
}

bool run_step(Build *build, const Step *step, const Image *image, MemTree *memtree, Error *error) {
    const ImageSource *source = build->source;
    ImageUser user;
    if (!memtree_find_user(memtree, step->user, &user, error))
        return false;
    if (!user.uid && !*user.name)
        strcpy(user.home, "/root");
    BuildCommand command = {&step->words, &step->variables, step->folder, &user, &step->input};
    Builder builder = {.allow = step->offline ? nullptr : &source->allow,
                       .limits = source->limits,
                       .log = source->log,
                       .commands = &command,
                       .command_count = 1};
    return step->discarded.count
               ? run_with_mounts(build, step, &builder, image, memtree, error)
               : change_in_builder(image, &builder, build->deadline, memtree, error);
}
