/* Planning and executing RUN. */
#include "rootfs/builder.h"
#include "rootfs/dockerfile/plan.h"

/* Runs a heredoc that starts with #!, from standard input. Under /dev it stays out of the image. */
#define RUN_INPUT                                                                                  \
    "cat >/dev/shm/script && chmod +x /dev/shm/script && exec /dev/shm/script </dev/null"

bool run_check(const Instruction *instruction, Error *error) {
    for (size_t i = 0; i < instruction->flags.count; i++) {
        const char *flag = instruction->flags.items[i];
        if (starts_with(flag, "network=") && !same_text(flag, "network=none") &&
            !same_text(flag, "network=default"))
            return fail(error, "--%.50s is not supported", flag);
    }
    return !instruction->is_list || instruction->list.count || fail(error, "the list is empty");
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
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < flags->count; i++)
        if (starts_with(flags->items[i], "mount=") &&
            !mount_plan(scope, flags->items[i] + strlen("mount="), step, &hasher, error))
            return fail_within(error, "--mount");
    scope_finish_step(scope, step, &hasher);
    return true;
}

static bool run_with_mounts(Build *build, Step *step, const Builder *builder, const Image *image,
                            MemTree *memtree, Error *error) {
    AUTO_MEMTREE before = {};
    AUTO_IMAGE mounted = {};
    if (!mounts_attach(build, step, memtree, error) ||
        !memtree_finalize_stack(memtree, image, nullptr, &mounted, error))
        return false;
    memtree_free(memtree);
    return memtree_load(build->store, &mounted, memtree, error) &&
           change_in_builder(&mounted, builder, build->deadline, memtree, error) &&
           memtree_load(build->store, image, &before, error) &&
           mounts_detach(step, memtree, &before, error);
}

bool run_step(Build *build, Step *step, const Image *image, MemTree *memtree, Error *error) {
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
    return step->mount_count ? run_with_mounts(build, step, &builder, image, memtree, error)
                             : change_in_builder(image, &builder, build->deadline, memtree, error);
}
