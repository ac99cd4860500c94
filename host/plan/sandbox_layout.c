#include "plan/sandbox_layout.h"

static void setting_free(Setting *setting) {
    for (size_t i = 0; i < setting->actor_count; i++)
        strings_free(&setting->actors[i].variables);
    free(setting->actors);
    free(setting->workspace);
    free(setting->cwd);
    buffer_free(&setting->owners);
    *setting = (Setting){0};
}

/* `reason` is set if only a root init can act as that user. */
static bool add_actor(Setting *setting, Rootfs *rootfs, const char *user, const char **reason,
                      Error *error) {
    Account account;
    if (!rootfs_find_account(rootfs, user, &account, error))
        return false;
    Actor *actor = APPEND(setting->actors, setting->actor_count);
    actor->ids = account.ids;
    rootfs_add_variables(rootfs, &account, &actor->variables);
    if (!rootfs_is_user(rootfs, &account))
        *reason = "to run a service or the verifier as another user";
    return true;
}

static bool add_actors(Setting *setting, Rootfs *rootfs, const cJSON *start, const char **reason,
                       Error *error) {
    const char *verifier = json_text(json_get(start, "verify"), "user", NULL);
    if (!add_actor(setting, rootfs, NULL, reason, error) ||
        !add_actor(setting, rootfs, verifier, reason, error))
        return fail_within(error, "verify.user");
    JSON_EACH (service, json_get(json_get(start, "sandbox"), "services"))
        if (!add_actor(setting, rootfs, json_text(service, "user", NULL), reason, error))
            return fail_within(error, "the service \"%s\"", json_text(service, "name", ""));
    return true;
}

/* Of the workdir and the users from `first` to before `end`, which are the same at any site. */
static Digest digest_users(const Setting *setting, size_t first, size_t end) {
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, setting->cwd);
    for (size_t i = first; i < end; i++) {
        hasher_add(&hasher, &setting->actors[i].ids, sizeof(Ids));
        hasher_add_strings(&hasher, &setting->actors[i].variables);
    }
    return hasher_finish(&hasher);
}

void setting_describe(const Setting *setting, cJSON *contents) {
    size_t count = setting->actor_count;
    json_set_text(contents, "user", digest_users(setting, ACTOR_AGENT, ACTOR_VERIFIER).hex);
    json_set_text(contents, "verify.user",
                  digest_users(setting, ACTOR_VERIFIER, ACTOR_SERVICES).hex);
    if (count > ACTOR_SERVICES)
        json_set_text(contents, "services.user", digest_users(setting, ACTOR_SERVICES, count).hex);
}

/* Takes the setting over, unless there is one like it. */
static const Setting *share(Settings *settings, Setting *setting) {
    AUTO_FREE char *key =
        format_text("%s %d%d%d %u:%u %s", setting->digest.hex, setting->on_image, setting->root,
                    setting->copies_verifier, setting->owner.uid, setting->owner.gid,
                    digest_of(buffer_text(&setting->owners), setting->owners.length).hex);
    const char *place = map_get(&settings->places, key);
    if (place)
        return settings->items[strtoul(place, NULL, 10)];
    AUTO_FREE char *index = format_text("%zu", settings->count);
    map_set(&settings->places, key, index);
    Setting *kept = *APPEND(settings->items, settings->count) = allocate(1, sizeof *kept);
    *kept = *setting;
    *setting = (Setting){0};
    return kept;
}

const Setting *setting_settle(Settings *settings, Rootfs *rootfs, const cJSON *start,
                              Error *error) {
    const cJSON *verifier = json_get(start, "verify");
    bool clears = json_first(json_get(verifier, "clear"));
    AUTO(setting_free)
    Setting setting = {.on_image = rootfs->on_image,
                       .workspace = copy_text(rootfs->workdir),
                       .cwd = copy_text(rootfs->cwd),
                       .owner = rootfs->owner};
    /* With / as the workspace, the agent's changes would cover files that were mounted. */
    setting.copies_verifier = verifier && (same_text(json_text(verifier, "sandbox", ""), "same") ||
                                           clears || !rootfs->workdir[1]);
    bool prefer_root = verifier && (clears || json_get(verifier, "private") ||
                                    (setting.copies_verifier && rootfs->on_image));
    const char *reason = NULL;
    if (!add_actors(&setting, rootfs, start, &reason, error) ||
        !rootfs_finish(rootfs, reason, prefer_root, error))
        return NULL;
    if ((setting.root = rootfs->root))
        buffer_add(&setting.owners, rootfs->pending.data, rootfs->pending.length);
    setting.digest = digest_users(&setting, 0, setting.actor_count);
    return share(settings, &setting);
}

void settings_free(Settings *settings) {
    for (size_t i = 0; i < settings->count; i++) {
        setting_free(settings->items[i]);
        free(settings->items[i]);
    }
    free(settings->items);
    map_free(&settings->places);
}
