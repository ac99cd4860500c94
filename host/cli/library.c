/* `trialbox library`: short names for repos. */
#include "rootfs/inputs/library.h"
#include "cli/command.h"
#include "rootfs/inputs/repo.h"

bool cli_library_add(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0], *url = arguments->operands.items[1];
    if (!library_name_is_valid(name))
        return fail(error,
                    "a name starts with a letter or digit, and has no slash, colon or space");
    AUTO_STORE store = {};
    AUTO(repo_pin_free) RepoPin pin = {};
    AUTO_FREE char *written = format_text(library_name_is_valid(url) ? "./%s" : "%s", url);
    Repo repo = {.url = written, .ref = (char *)option_text(arguments, "ref", nullptr)};
    if (!store_open(&store, error) || !repo_resolve(&store, &repo, ".", &pin, error))
        return false;
    cJSON *entry = cJSON_CreateObject();
    json_set_text(entry, "url", pin.origin);
    json_set_text(entry, "ref", repo.ref);
    if (!library_change(name, entry, error))
        return false;
    text_print(stdout, "added %s, now at %.12s\n", name, pin.commit);
    return true;
}

bool cli_library_list(const Arguments *, Error *error) {
    AUTO_JSON *library = library_load(error);
    JSON_EACH (entry, library) {
        AUTO_FREE char *url = url_without_secret(json_text(entry, "url", ""));
        text_print(stdout, "%s\t%s\t%s\n", entry->string, url, json_text(entry, "ref", "HEAD"));
    }
    return library;
}

bool cli_library_remove(const Arguments *arguments, Error *error) {
    return library_change(arguments->operands.items[0], nullptr, error);
}
