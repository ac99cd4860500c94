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
static bool add_actor(Setting *setting, Ground *ground, const char *user, const char **reason,
                      Error *error) {
    Account account;
    if (!ground_find_account(ground, user, &account, error))
        return false;
    Actor *actor = APPEND(setting->actors, setting->actor_count);
    actor->ids = account.ids;
    ground_add_variables(ground, &account, &actor->variables);
    if (!ground_is_user(ground, &account))
        *reason = "to run a service or the verifier as another user";
    return true;
}

static bool add_actors(Setting *setting, Ground *ground, const Environment *environment,
                       const Verifier *verifier, const char **reason, Error *error) {
    if (!add_actor(setting, ground, NULL, reason, error) ||
        !add_actor(setting, ground, verifier ? verifier->user : NULL, reason, error))
        return fail_within(error, "verify.user");
    for (size_t i = 0; i < environment->service_count; i++)
        if (!add_actor(setting, ground, environment->services[i]->user, reason, error))
            return fail_within(error, "the service \"%s\"", environment->services[i]->id);
    return true;
}

static Digest portable_digest(const Setting *setting) {
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, setting->cwd);
    for (size_t i = 0; i < setting->actor_count; i++) {
        hasher_add(&hasher, &setting->actors[i].ids, sizeof(Ids));
        hasher_add_strings(&hasher, &setting->actors[i].variables);
    }
    return hasher_finish(&hasher);
}

/* Takes the setting over, unless there is one like it. */
static const Setting *share(Settings *settings, Setting *setting) {
    AUTO_FREE char *key =
        format_text("%s %d%d%d %u:%u %s", setting->digest.hex, setting->on_image, setting->root,
                    setting->plants_verifier, setting->owner.uid, setting->owner.gid,
                    digest_of(buffer_text(&setting->owners), setting->owners.length).hex);
    const char *place = pins_get(&settings->places, key);
    if (place)
        return settings->items[strtoul(place, NULL, 10)];
    AUTO_FREE char *index = format_text("%zu", settings->count);
    pins_set(&settings->places, key, index);
    Setting *kept = *APPEND(settings->items, settings->count) = allocate(1, sizeof *kept);
    *kept = *setting;
    *setting = (Setting){0};
    return kept;
}

const Setting *setting_settle(Settings *settings, Ground *ground, const Environment *environment,
                              const Verifier *verifier, Error *error) {
    AUTO(setting_free)
    Setting setting = {.on_image = ground->on_image,
                       .workspace = copy_text(ground->workdir),
                       .cwd = copy_text(ground->cwd),
                       .owner = ground->owner};
    /* With / as the workspace, the agent's changes would cover files that were mounted. */
    setting.plants_verifier =
        verifier && (verifier->same_sandbox || verifier->clear.count || !ground->workdir[1]);
    bool helpful = verifier && (verifier->clear.count || verifier->private ||
                                (setting.plants_verifier && ground->on_image));
    const char *reason = NULL;
    if (!add_actors(&setting, ground, environment, verifier, &reason, error) ||
        !ground_finish(ground, reason, helpful, error))
        return NULL;
    if ((setting.root = ground->root))
        buffer_add(&setting.owners, ground->pending.data, ground->pending.length);
    setting.digest = portable_digest(&setting);
    return share(settings, &setting);
}

void settings_free(Settings *settings) {
    for (size_t i = 0; i < settings->count; i++) {
        setting_free(settings->items[i]);
        free(settings->items[i]);
    }
    free(settings->items);
    pins_free(&settings->places);
}
