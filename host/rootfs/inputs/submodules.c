#include "rootfs/inputs/submodules.h"

#include "rootfs/inputs/git.h"
#include "util/files.h"

#define SUBMODULE "160000 commit "

static char *resolve_relative_url(const char *origin, const char *url) {
    AUTO_BUFFER base = {};
    buffer_add_text(&base, origin);
    for (; starts_with(url, "./") || starts_with(url, "../"); url = strchr(url, '/') + 1) {
        while (base.length && base.data[base.length - 1] == '/')
            buffer_resize(&base, base.length - 1);
        if (url[1] == '.')
            while (base.length && !strchr("/:", base.data[base.length - 1]))
                buffer_resize(&base, base.length - 1);
    }
    bool slash = base.length && !strchr("/:", base.data[base.length - 1]);
    return format_text("%s%s%s", base.data, slash ? "/" : "", url);
}

/* The URL that .gitmodules gives for a path, or nullptr. `modules` are pairs of KEY\nVALUE\0. */
static const char *find_module_url(const Buffer *modules, const char *path) {
    const char *end = buffer_text(modules) + modules->length;
    for (const char *pair = buffer_text(modules); pair < end; pair += strlen(pair) + 1) {
        const char *key_end = strstr(pair, ".path\n");
        if (!key_end || !same_text(key_end + strlen(".path\n"), path))
            continue;
        AUTO_FREE char *key = format_text("%.*s.url\n", (int)(key_end - pair), pair);
        for (pair = modules->data; pair < end; pair += strlen(pair) + 1)
            if (starts_with(pair, key))
                return pair + strlen(key);
        break;
    }
    return nullptr;
}

/* As in git, a relative URL starts from where a local repo was cloned from, if it was. */
static char *resolve_module_url(const RepoPin *parent, const char *url) {
    if (*url != '.')
        return copy_text(url);
    AUTO_FREE char *upstream = repo_upstream(parent);
    return resolve_relative_url(upstream, url);
}

/* A local repo's own checkout of the submodule comes first: it needs no network. */
bool submodule_resolve(Store *store, const RepoPin *parent, const struct Submodule *module,
                       bool keeps_tags, RepoPin *pin, Error *error) {
    AUTO_FREE char *inner = format_text("%s/%s", parent->origin, module->path);
    Repo repo = {.url = inner, .ref = module->commit, .drops_tags = !keeps_tags};
    if (parent->local && repo_resolve(store, &repo, "/", pin, error))
        return true;
    repo_pin_free(pin);
    AUTO_FREE char *resolved = resolve_module_url(parent, module->url);
    bool on_this_machine = !url_is_remote(resolved) || starts_with(resolved, "file:");
    if (on_this_machine && !parent->local && !starts_with(parent->origin, "file:"))
        return fail(error, "a remote repo may not name the local path %s", resolved);
    if (!url_is_remote(resolved) && *resolved != '/')
        return fail(error, "\"%s\" is neither a URL nor a path", resolved);
    repo.url = resolved;
    return repo_resolve(store, &repo, "/", pin, error);
}

void submodules_free(Submodules *submodules) {
    buffer_free(&submodules->modules);
    buffer_free(&submodules->files);
    free(submodules->items);
}

/* With no protocol allowed, a partial clone does not fetch what it lacks. */
#define READ_ONLY "--git-dir=.", "-c", "protocol.allow=never"

bool submodules_list(const char *from, const char *commit, Submodules *found, Error *error) {
    AUTO_FREE char *blob = format_text("--blob=%s:.gitmodules", commit);
    AUTO_BUFFER listed = {};
    Buffer *files = &found->files;
    if (!git_plain(from, ARGV(READ_ONLY, "ls-tree", commit, ".gitmodules"), &listed, error))
        return false;
    if (!listed.length)
        return true;
    if (!git_plain(from, ARGV(READ_ONLY, "config", blob, "--null", "--list"), &found->modules,
                   error) ||
        !git_plain(from, ARGV(READ_ONLY, "ls-tree", "-r", "-z", commit), files, error))
        return false;
    /* Each is MODE TYPE ID\tPATH. */
    for (char *line = files->data, *next; line < files->data + files->length; line = next) {
        char *tab = strchrnul(line, '\t');
        next = line + strlen(line) + 1;
        const char *url = starts_with(line, SUBMODULE) && entry_path_is_valid(tab + 1)
                              ? find_module_url(&found->modules, tab + 1)
                              : nullptr;
        *tab = '\0';
        if (url)
            *APPEND(found->items, found->count) =
                (struct Submodule){tab + 1, url, line + strlen(SUBMODULE)};
    }
    return true;
}
