#include "plan/sandbox_layout.h"

#include "util/files.h"

static void sandbox_layout_free(SandboxLayout *layout) {
    for (size_t i = 0; i < layout->user_count; i++)
        strings_free(&layout->users[i].variables);
    free(layout->users);
    free(layout->workspace);
    free(layout->cwd);
    cJSON_Delete(layout->startup);
    buffer_free(&layout->owners);
    *layout = (SandboxLayout){};
}

/* `reason` is set if only a root init can act as that user. */
static bool add_user(SandboxLayout *layout, Rootfs *rootfs, const char *name, const char **reason,
                     Error *error) {
    Account account;
    if (!rootfs_find_account(rootfs, name, &account, error))
        return false;
    Credentials *user = APPEND(layout->users, layout->user_count);
    user->ids = account.ids;
    rootfs_add_variables(rootfs, &account, &user->variables);
    if (!rootfs_is_user(rootfs, &account))
        *reason = "to run a service or the verifier as another user";
    return true;
}

static bool add_users(SandboxLayout *layout, Rootfs *rootfs, const cJSON *sandbox,
                      const cJSON *verifier, const char **reason, Error *error) {
    if (!add_user(layout, rootfs, nullptr, reason, error) ||
        !add_user(layout, rootfs, json_text(verifier, "user", nullptr), reason, error))
        return fail_within(error, "verify.user");
    AUTO_FREE char *image_user = format_text("%u", rootfs->image_uid);
    JSON_EACH (service, json_get(sandbox, "services")) {
        bool is_images = json_get(service, "entrypoint") && json_get(rootfs->startup, "entrypoint");
        const char *user = json_text(service, "user", is_images ? image_user : nullptr);
        if (!add_user(layout, rootfs, user, reason, error))
            return fail_within(error, "the service \"%s\"", json_text(service, "name", ""));
    }
    return true;
}

/* A command for another sandbox keeps its place, with this one's own user. */
static bool add_collectors(SandboxLayout *layout, Rootfs *rootfs, const cJSON *sandbox,
                           const cJSON *collect, const char **reason, Error *error) {
    layout->first_collector = layout->user_count;
    JSON_EACH (command, collect) {
        bool here =
            same_text(json_text(command, "container", ""), json_text(sandbox, "name", "main"));
        if (!add_user(layout, rootfs, here ? json_text(command, "user", nullptr) : nullptr, reason,
                      error))
            return fail_within(error, "verify.collect");
    }
    return true;
}

static bool user_can_make(const Rootfs *rootfs, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    return path_within(path, rootfs->workdir) || path_within(parent, "/tmp") ||
           path_within(parent, rootfs->user.home);
}

/* Of the workdir and the users from `first` to before `end`, which are the same at any site. */
static Digest digest_users(const SandboxLayout *layout, size_t first, size_t end) {
    Hasher hasher = hasher_new();
    hasher_add_text(&hasher, layout->cwd);
    for (size_t i = first; i < end; i++) {
        hasher_add(&hasher, &layout->users[i].ids, sizeof(Ids));
        hasher_add_strings(&hasher, &layout->users[i].variables);
    }
    return hasher_finish(&hasher);
}

void sandbox_layout_describe(const SandboxLayout *layout, cJSON *contents) {
    json_set_text(contents, "user", layout->of_users[USER_AGENT].hex);
    json_set_text(contents, "verify.user", layout->of_users[USER_VERIFIER].hex);
    if (layout->first_collector > USER_SERVICES)
        json_set_text(contents, "services.user", layout->of_users[USER_SERVICES].hex);
}

/* Takes the layout over, unless there is one like it. */
static const SandboxLayout *share(SandboxLayouts *layouts, SandboxLayout *layout) {
    AUTO_BUFFER startup = {};
    if (layout->startup)
        json_print(&startup, layout->startup);
    AUTO_FREE char *key = format_text(
        "%s %s %zu %d%d%d %u:%u %s", buffer_text(&startup), layout->digest.hex,
        layout->first_collector, layout->on_image, layout->root, layout->copies_verifier,
        layout->owner.uid, layout->owner.gid,
        layout->owners.length ? digest_of(layout->owners.data, layout->owners.length).hex : "");
    const SandboxLayout *kept = map_lookup(&layouts->distinct, key, strlen(key));
    if (kept)
        return kept;
    for (size_t i = USER_AGENT; i <= USER_SERVICES; i++)
        layout->of_users[i] =
            digest_users(layout, i, i < USER_SERVICES ? i + 1 : layout->first_collector);
    kept = map_put(&layouts->distinct, key, strlen(key), layout, sizeof *layout);
    layouts->uses_system |= !layout->on_image;
    *layout = (SandboxLayout){};
    return kept;
}

/* As in Docker, the image's command does not follow another entrypoint. */
Strings container_command(const cJSON *container, const cJSON *startup) {
    const cJSON *entrypoint = json_get(container, "entrypoint"), *run = json_get(container, "run");
    Strings words = json_strings(entrypoint ? entrypoint : json_get(startup, "entrypoint"));
    AUTO_STRINGS rest = json_strings(run || entrypoint ? run : json_get(startup, "command"));
    strings_add_all(&words, &rest);
    return words;
}

static bool check_command(const Rootfs *rootfs, const cJSON *container, Error *error) {
    AUTO_STRINGS command = container_command(container, rootfs->startup);
    return command.count || rootfs->unbuilt ||
           fail(error,
                "the container \"%s\" has nothing to run: give it `run`, or an image with a CMD or "
                "ENTRYPOINT. An image that an earlier version made has neither; make it again.",
                json_text(container, "name", ""));
}

const SandboxLayout *sandbox_layout_make(SandboxLayouts *layouts, Rootfs *rootfs,
                                         const cJSON *sandbox, const cJSON *verifier,
                                         const cJSON *collect, Error *error) {
    bool clears = json_first(json_get(verifier, "clear"));
    AUTO(sandbox_layout_free)
    SandboxLayout layout = {.on_image = rootfs->on_image,
                            .workspace = copy_text(rootfs->workdir),
                            .cwd = copy_text(rootfs->cwd),
                            .startup = cJSON_Duplicate(rootfs->startup, true),
                            .owner = rootfs->owner};
    /* With / as the workspace, the agent's changes would cover files that were mounted. So may
     * inputs. */
    layout.copies_verifier =
        verifier && (same_text(json_text(verifier, "sandbox", ""), "same") || clears ||
                     !rootfs->workdir[1] || json_get(verifier, "inputs"));
    bool prefer_root = verifier && (clears || json_get(verifier, "private") ||
                                    (layout.copies_verifier && rootfs->on_image));
    /* Only root can give a volume's files their owners. */
    prefer_root |= json_first(json_get(sandbox, "volumes")) != nullptr;
    prefer_root |= layouts->prefer_root;
    const char *reason = nullptr;
    JSON_EACH (input, json_get(verifier, "inputs"))
        if (!user_can_make(rootfs, json_text(input, "path", "")))
            reason = "to put an input outside the verifier's workspace, home and /tmp";
    if ((json_get(sandbox, "name") && !check_command(rootfs, sandbox, error)) ||
        !add_users(&layout, rootfs, sandbox, verifier, &reason, error) ||
        !add_collectors(&layout, rootfs, sandbox, collect, &reason, error) ||
        !rootfs_finish(rootfs, reason, prefer_root, error))
        return nullptr;
    if ((layout.root = rootfs->root))
        buffer_add(&layout.owners, rootfs->chown_list.data, rootfs->chown_list.length);
    layout.digest = digest_users(&layout, 0, layout.user_count);
    return share(layouts, &layout);
}

void sandbox_layouts_free(SandboxLayouts *layouts) {
    for (size_t i = 0; i < layouts->distinct.count; i++)
        sandbox_layout_free(layouts->distinct.entries[i].value);
    map_free(&layouts->distinct);
}
