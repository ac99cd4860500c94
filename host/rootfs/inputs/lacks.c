#include "rootfs/inputs/lacks.h"

#include "rootfs/inputs/checkout.h"
#include "rootfs/inputs/lfs.h"
#include "util/files.h"

static Buffer *add_lack(Buffer *lacks) {
    buffer_add_text(lacks, lacks->length ? "; " : "");
    return lacks;
}

Digest digest_all(const Strings *names) {
    Hasher hasher = hasher_new();
    hasher_add_strings(&hasher, names);
    return hasher_finish(&hasher);
}

/* A shallow clone lists the commits whose parents it lacks. To git, those have none. */
bool lacks_note_shallow(const RepoPin *pin, Buffer *lacks, Error *error) {
    AUTO_FREE char *path = path_join(pin->common, "shallow");
    AUTO_BUFFER ends = {};
    AUTO_BUFFER roots = {};
    if (access(path, F_OK) < 0)
        return true;
    if (!file_read(path, GIB, &ends, error) ||
        !git_run(GIT_AS_USER, pin->folder,
                 ARGV("--git-dir=.", "rev-list", "--max-parents=0", pin->commit), nullptr, &roots,
                 error))
        return false;
    AUTO_STRINGS cut = {};
    for (char *rest = roots.data; rest;) {
        const char *root = strsep(&rest, "\n");
        if (strstr(buffer_text(&ends), root))
            strings_add(&cut, root);
    }
    if (cut.count)
        buffer_printf(add_lack(lacks), "the history before %.12s%s (a shallow clone, #%.8s)",
                      cut.items[0], cut.count > 1 ? " and other commits" : "",
                      digest_all(&cut).hex);
    return true;
}

/* A partial clone leaves objects with its remote. They are taken from a mirror of that, so that
 * the user's repo is not written to. */
static bool fetch_with_upstream(Store *store, const RepoPin *pin, const char *to,
                                const GitPart *part, const Buffer *tags, Error *error) {
    AUTO_FREE char *url = repo_upstream(pin);
    AUTO_FREE char *shallow = path_join(pin->common, "shallow");
    AUTO(repo_pin_free) RepoPin upstream = {};
    AUTO_STAGING both = {};
    AUTO_BUFFER ends = {};
    return repo_resolve(store, &(Repo){.url = url}, "/", &upstream, error) &&
           checkout_start_reader(store, pin, &both, error) &&
           git_borrow_objects(both.path, upstream.common, error) &&
           (!file_read(shallow, GIB, &ends, IGNORED) ||
            staging_add_file(&both, "shallow", ends.data, ends.length, 0644, error)) &&
           git_fetch_part(to, both.path, both.path, part, tags, error);
}

static bool is_partial(const RepoPin *pin) {
    return git_run(GIT_AS_USER, pin->folder,
                   ARGV("--git-dir=.", "config", "--get-regexp",
                        "^(remote\\..*\\.promisor|extensions\\.partialclone)$"),
                   nullptr, nullptr, IGNORED);
}

bool fetch_what_there_is(Store *store, const RepoPin *pin, const char *to, GitPart part,
                         Buffer *tags, Buffer *lacks, Error *error) {
    bool wants_history = part.history;
    if ((wants_history && !lacks_note_shallow(pin, lacks, error)) ||
        !git_list_tags(pin->folder, &part, tags, error))
        return false;
    if (git_fetch_part(to, pin->folder, pin->common, &part, tags, error))
        return true;
    if (!is_partial(pin))
        return false;
    if (fetch_with_upstream(store, pin, to, &part, tags, error))
        return true;
    part.history = false;
    buffer_free(tags);
    if (!wants_history || !git_list_tags(pin->folder, &part, tags, IGNORED) ||
        !git_fetch_part(to, pin->folder, pin->common, &part, tags, IGNORED))
        return fail_within(error,
                           "it is a partial clone that lacks files of the commit %.12s, and "
                           "its remote can't give them",
                           pin->commit);
    buffer_printf(add_lack(lacks),
                  "the history before %.12s (a partial clone, whose remote can't give it)",
                  pin->commit);
    return true;
}

void lacks_note_pointers(const Strings *pointers, Buffer *lacks) {
    buffer_add_text(add_lack(lacks), "the contents of ");
    lfs_name_files(lacks, pointers);
    buffer_printf(lacks, " (LFS files that `git lfs fetch` does not get, #%.8s)",
                  digest_all(pointers).hex);
}
