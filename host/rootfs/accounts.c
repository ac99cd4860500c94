/* Who a sandbox's commands run as. */
#include "rootfs/internal.h"

static bool read_topmost(const Rootfs *rootfs, const char *path, Buffer *text, Error *error) {
    struct stat status;
    const struct Layer *layer =
        rootfs_lookup_in(rootfs, rootfs->layers.count, LAYER_BASE, path, &status);
    buffer_resize(text, 0);
    if (!layer)
        return true;
    if (!S_ISLNK(status.st_mode))
        return layer_read(rootfs->store, &layer->name, path, text, error);
    AUTO_FREE char *real = rootfs_resolve(rootfs, path);
    return !layer_lookup(rootfs->store, &rootfs->image, real + 1, &status) ||
           layer_read(rootfs->store, &rootfs->image, real + 1, text, error);
}

bool accounts_read(Rootfs *rootfs, Error *error) {
    return store_commit(rootfs->store, error) &&
           read_topmost(rootfs, "etc/passwd", &rootfs->passwd, error) &&
           read_topmost(rootfs, "etc/group", &rootfs->group, error);
}

/* Whether a passwd or group file has an entry with that name or, if `name` is nullptr, that id. */
static bool has_line(const Buffer *text, const char *name, const char *id) {
    AUTO_FREE char *copy = copy_text(buffer_text(text));
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *its_name = strsep(&line, ":");
        char its_id[16];
        strsep(&line, ":");
        if (*its_name && line && sscanf(line, "%15[0-9]", its_id) == 1 &&
            (name ? same_text(its_name, name) : same_text(its_id, id)))
            return true;
    }
    return false;
}

/* With "*" for a password, nothing looks for the account in /etc/shadow. */
static void add_line(Buffer *text, const char *name, const char *id, const char *rest) {
    if (has_line(text, nullptr, id))
        return;
    bool open = text->length && text->data[text->length - 1] != '\n';
    bool taken = has_line(text, name, nullptr);
    buffer_printf(text, "%s%s%s:*:%s:%s\n", open ? "\n" : "", name, taken ? id : "", id, rest);
}

static void add_account(Rootfs *rootfs, const char *name, const char *id, const char *home) {
    AUTO_FREE char *rest =
        format_text("%s:%s:%s:%s", id, name, home, rootfs->has_bash ? "/bin/bash" : "/bin/sh");
    add_line(&rootfs->passwd, name, id, rest);
    add_line(&rootfs->group, name, id, "");
}

void accounts_add_root(Rootfs *rootfs) {
    add_account(rootfs, "root", "0", "/root");
}

void accounts_add_agent(Rootfs *rootfs) {
    add_account(rootfs, "agent", "1000", HOME_PATH);
}

bool accounts_find(const Rootfs *rootfs, const char *wanted, Account *account, Error *error) {
    ImageUser user;
    if (!user_find(buffer_text(&rootfs->passwd), buffer_text(&rootfs->group), wanted, &user, error))
        return !rootfs->on_image &&
               fail(error, "the system base has no user or group \"%s\"", wanted);
    if (user.uid == UINT16_MAX || user.gid == UINT16_MAX ||
        strlen(user.home) >= sizeof account->home)
        return fail(error, "the user \"%s\" has the id 65535, or a home whose path is too long",
                    wanted);
    *account = (Account){.ids = ids_of(&user)};
    snprintf(account->name, sizeof account->name, "%s", user.name);
    snprintf(account->home, sizeof account->home, "%s", *user.name ? user.home : HOME_PATH);
    return true;
}

bool rootfs_find_account(Rootfs *rootfs, const char *wanted, Account *account, Error *error) {
    *account = rootfs->user;
    return !wanted || rootfs->unbuilt ||
           (accounts_read(rootfs, error) && accounts_find(rootfs, wanted, account, error));
}

bool rootfs_is_user(const Rootfs *rootfs, const Account *account) {
    return account->ids.uid == rootfs->user.ids.uid && account->ids.gid == rootfs->user.ids.gid;
}

/* As under Docker, an image has its own locale and time zone. TZ would override /etc/localtime. */
static void add_usual_variables(const Rootfs *rootfs, Strings *variables) {
    AUTO_STRINGS usual = {};
    base_add_variables(rootfs->sets_locale ? variables : &usual, false);
    for (size_t i = 0; i < usual.count; i++)
        if (!starts_with(usual.items[i], "LANG=") && !starts_with(usual.items[i], "TZ="))
            strings_merge_variables(variables, &(Strings){&usual.items[i], 1});
    if (!rootfs->sets_locale)
        strings_set_variable(variables, "HOSTNAME", "trialbox");
}

void rootfs_add_variables(const Rootfs *rootfs, const Account *account, Strings *variables) {
    add_usual_variables(rootfs, variables);
    strings_set_variable(variables, "USER", account->name);
    strings_set_variable(variables, "LOGNAME", account->name);
    if (!rootfs->has_bash)
        strings_set_variable(variables, "SHELL", "/bin/sh");
    strings_merge_variables(variables, &rootfs->variables);
    if (account->ids.uid != rootfs->image_uid || !strings_get_variable(&rootfs->variables, "HOME"))
        strings_set_variable(variables, "HOME", account->home);
}
